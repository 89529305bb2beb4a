"""A job, what it needs, and its attempts."""

from typing import Any, Literal

from sqlalchemy import BigInteger, ColumnElement, Index, Text, false
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.tables.base import Json, Table, of_job
from trainers.config import Kind

Status = Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
StopRequest = Literal["pause", "cancel"]
#: Why its sweep has stopped a trial.
Standing = Literal["waiting", "pruned"]
Outcome = Literal["finished", "stopped", "failed", "lost", "killed", "stalled"]
FINAL: tuple[Status, ...] = ("succeeded", "failed", "cancelled")


class Job(Table):
    __tablename__ = "jobs"
    __table_args__ = (Index("ix_jobs_status", "status", "number"),)

    #: The order of submission.
    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    request_digest: Mapped[str]
    owner: Mapped[str]
    name: Mapped[str | None]
    priority: Mapped[int]

    kind: Mapped[Kind]
    trainer: Mapped[str]
    dataset: Mapped[str | None]
    preset: Mapped[str | None]
    config: Mapped[Json]
    resources: Mapped[Json]
    max_retries: Mapped[int]
    timeout_seconds: Mapped[float | None]
    weights: Mapped[str | None]
    #: It waits while its owner's jobs would use more devices than this.
    device_cap: Mapped[int | None]
    #: Someone waits for it, so if no device is free it takes a worker's spare CPU slot.
    instant: Mapped[bool] = mapped_column(default=False, server_default=false())

    #: The sweep that it is a trial of.
    sweep: Mapped[str | None]
    standing: Mapped[Standing | None]

    status: Mapped[Status]
    stopping: Mapped[StopRequest | None]
    #: Attempts lost since the job last got further, and from when on the next may start.
    retries: Mapped[int] = mapped_column(default=0)
    not_before: Mapped[float] = mapped_column(default=0)
    progress: Mapped[Json] = mapped_column(default=dict)
    latest: Mapped[Json] = mapped_column(default=dict)
    result: Mapped[Json | None]
    error: Mapped[Json | None]
    #: Numbers the job's events. A sequence would not do: its values can commit out of order.
    event_count: Mapped[int] = mapped_column(default=0)
    progress_event: Mapped[int | None]
    log_size: Mapped[int] = mapped_column(BigInteger, default=0)

    created_at: Mapped[float]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    tag_rows: Mapped[list["Tag"]] = relationship(
        cascade="all, delete-orphan", passive_deletes=True, order_by="Tag.tag"
    )
    attempts: Mapped[list["Attempt"]] = relationship(
        cascade="all, delete-orphan", passive_deletes=True, order_by="Attempt.number"
    )
    needs: Mapped[list["Need"]] = relationship(cascade="all, delete-orphan", passive_deletes=True)

    @property
    def tags(self) -> list[str]:
        return [row.tag for row in self.tag_rows]

    @tags.setter
    def tags(self, tags: list[str]) -> None:
        self.tag_rows = [Tag(tag=tag) for tag in sorted(set(tags))]

    @property
    def run_seconds(self) -> float:
        return sum(attempt.seen_at - attempt.started_at for attempt in self.attempts)


class Tag(Table):
    __tablename__ = "tags"
    job_id: Mapped[str] = of_job()
    tag: Mapped[str] = mapped_column(primary_key=True)


class Need(Table):
    """Weights that a job starts from or works with: a model, or another job's checkpoint."""

    __tablename__ = "needs"
    job_id: Mapped[str] = of_job()
    #: Where the request named them, such as `weights` or `config.flow_completion`, and how.
    field: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    model: Mapped[str | None] = mapped_column(index=True)
    source_id: Mapped[str | None] = mapped_column(index=True)
    source_step: Mapped[int | None]

    @hybrid_property
    def awaited(self) -> bool:
        """Until the checkpoint's step is known, the job waits."""
        return self.source_id is not None and self.source_step is None

    @awaited.inplace.expression
    @classmethod
    def _awaited(cls) -> ColumnElement[bool]:
        return cls.source_id.is_not(None) & cls.source_step.is_(None)


class Attempt(Table):
    __tablename__ = "attempts"
    job_id: Mapped[str] = of_job()
    number: Mapped[int] = mapped_column(primary_key=True)
    #: For each node: worker_id, worker (its name), address and devices (their names).
    seats: Mapped[list[Any]]
    device_type: Mapped[Literal["cuda", "cpu", "spare"]]
    #: The first seat's worker, which holds the lease and records the job.
    worker_id: Mapped[str]
    #: With several nodes, once the first is ready for the others: host, port and secret.
    meeting: Mapped[Json | None]
    #: Why it has been asked to save and go back to the queue.
    yielding: Mapped[str | None]
    started_at: Mapped[float]
    #: The last heartbeat.
    seen_at: Mapped[float]
    #: Null once the attempt has ended; from then on nothing that it writes is accepted.
    lease_until: Mapped[float | None] = mapped_column(index=True)
    ended_at: Mapped[float | None]
    from_step: Mapped[int | None]
    outcome: Mapped[Outcome | None]
    detail: Mapped[str | None] = mapped_column(Text)
    #: Batches of reports written, so that one whose commit went unanswered is not written twice.
    batches: Mapped[int] = mapped_column(default=0)

    @property
    def worker(self) -> str:
        return str(self.seats[0]["worker"])

    @property
    def device(self) -> str:
        return ",".join(self.seats[0]["devices"])

    def __str__(self) -> str:
        nodes = (f"{seat['worker']}, {','.join(seat['devices'])}" for seat in self.seats)
        return f"attempt {self.number} on {' and '.join(nodes)}"
