"""Sweeps and their trials. A sweep's row is locked before its jobs, and a job before its trial."""

from typing import Any, Literal

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.tables.access import Role
from app.tables.base import Json, Table
from app.tables.jobs import Job, Status

SweepStatus = Literal["running", "succeeded", "failed", "cancelled"]
TrialStatus = Literal[Status, "waiting", "pruned", "deleted"]
Sampler = Literal["tpe", "random", "grid"]
Goal = Literal["max", "min"]
Held = Literal["dataset", "model", "job"]


class Sweep(Table):
    __tablename__ = "sweeps"
    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    request_digest: Mapped[str]
    name: Mapped[str | None]

    #: What its token allowed, which binds each trial even once the token is gone.
    owner: Mapped[str]
    role: Mapped[Role]
    max_priority: Mapped[int | None]
    max_devices: Mapped[int | None]

    job: Mapped[Json]
    space: Mapped[Json]
    metric: Mapped[str]
    goal: Mapped[Goal]
    sampler: Mapped[Sampler]
    seed: Mapped[int]
    total_trials: Mapped[int]
    parallel: Mapped[int]
    prune: Mapped[bool]

    status: Mapped[SweepStatus] = mapped_column(index=True)
    error: Mapped[Json | None]
    created_at: Mapped[float]
    finished_at: Mapped[float | None]

    trials: Mapped[list["Trial"]] = relationship(
        cascade="all, delete-orphan", passive_deletes=True, order_by="Trial.number"
    )
    holds: Mapped[list["Hold"]] = relationship(cascade="all, delete-orphan", passive_deletes=True)

    @property
    def sign(self) -> int:
        """Times a value of the metric, the greater is the better."""
        return 1 if self.goal == "max" else -1


class Trial(Table):
    """Commits with its job, and keeps what the job achieved when that is deleted."""

    __tablename__ = "trials"
    __table_args__ = (Index("ix_trials_sweep_id", "sweep_id", "outcome"),)
    sweep_id: Mapped[str] = mapped_column(
        ForeignKey("sweeps.id", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[str | None] = mapped_column(
        ForeignKey("jobs.id", ondelete="SET NULL"), unique=True
    )
    params: Mapped[Json]

    #: How good it was at each rung that it has reached, and how many of them it has passed.
    marks: Mapped[list[Any]] = mapped_column(default=list)
    passed: Mapped[int] = mapped_column(default=0)
    #: Someone resumed it after the sweep had stopped it, so it runs to its end.
    spared: Mapped[bool] = mapped_column(default=False)

    #: Null until the job has ended. The rest is as of its last change of status.
    outcome: Mapped[TrialStatus | None]
    value: Mapped[float | None]
    result: Mapped[Json | None]
    error: Mapped[Json | None]
    step: Mapped[int] = mapped_column(default=0)
    total_steps: Mapped[int | None]

    job: Mapped[Job | None] = relationship()

    @property
    def open_job(self) -> Job | None:
        """Its job, unless that has ended or is gone."""
        return None if self.outcome else self.job

    @property
    def status(self) -> TrialStatus:
        if job := self.open_job:
            return (job.status == "paused" and job.standing) or job.status
        return self.outcome or "deleted"


class Hold(Table):
    """Something that a running sweep's later trials will need."""

    __tablename__ = "holds"
    id: Mapped[int] = mapped_column(primary_key=True)
    sweep_id: Mapped[str] = mapped_column(ForeignKey("sweeps.id", ondelete="CASCADE"))
    kind: Mapped[Held]
    name: Mapped[str]
    #: Of a job's checkpoint.
    step: Mapped[int | None]
