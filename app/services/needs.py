"""The weights that a job needs: other jobs' checkpoints, and models."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import Conflict, Invalid
from app.services.checkpoints import checkpoints_of, find_checkpoint
from app.services.status import find_job, wanted_checkpoint
from app.tables import FINAL, Held, Hold, Job, Json, Model, Need
from trainers.strict import suggest

WEIGHTS = re.compile(r"([^@]+)(@(best|last|[0-9]{1,9}))?")
NAMES_SUGGESTED = 50


@dataclass(frozen=True)
class Source:
    """A job or a model, as a request's field names it."""

    name: str
    trainer: str | None
    config: Json
    dataset: str | None
    job_id: str | None = None
    #: None while the job must be waited for.
    step: int | None = None
    #: Its config is only what published files imply.
    imported: bool = False
    #: Its config is whatever the uploader wrote.
    uploaded: bool = False

    def __str__(self) -> str:
        return f"job {self.job_id}" if self.job_id else f"the model {self.name!r}"

    def need(self, field: str) -> Need:
        model = None if self.job_id else self.name
        return Need(
            field=field, name=self.name, source_id=self.job_id, source_step=self.step, model=model
        )


def find_source(session: Session, name: str, field: str, *, lock: bool = False) -> Source:
    match = WEIGHTS.fullmatch(name)
    if not match:
        raise Invalid(
            {field: "expected a model's name, or a job's id, alone or with @best, @last or @<step>"}
        )
    if job := find_job(session, match[1], lock=lock):
        if job.kind != "train":
            raise Invalid({field: f"job {job.id} trains nothing; name the job that it used"})
        step = _step(session, job, wanted_checkpoint(name), field)
        return Source(name, job.trainer, job.config, job.dataset, job.id, step)
    model = session.get(Model, match[1], with_for_update={"read": True} if lock else None)
    if model is None:
        names = list(session.scalars(select(Model.name).limit(NAMES_SUGGESTED)))
        hint = suggest(match[1], names) if names else "GET /jobs and GET /models list them"
        raise Invalid({field: f"there is no job or model {match[1]!r}; {hint}"})
    if match[2]:
        raise Invalid({field: f"the model {model.name!r} is one checkpoint; leave out {match[2]}"})
    return Source(
        name,
        model.trainer,
        model.config or {},
        model.dataset,
        imported=model.imported,
        uploaded=model.source == "upload",
    )


def _step(session: Session, job: Job, which: str, field: str) -> int | None:
    if job.status not in FINAL and not which.isdigit():
        return None
    checkpoint = find_checkpoint(session, job.id, which)
    if checkpoint is None:
        steps = ", ".join(str(each.step) for each in checkpoints_of(session, job.id)) or "none"
        raise Invalid({field: f"job {job.id} has no such checkpoint; its steps are: {steps}"})
    return checkpoint.step


def secure(session: Session, needs: Iterable[Need]) -> dict[str, int | None]:
    """Lock the sources, so that none goes before the commit. Returns their steps, by field.

    A source is always locked before the jobs that use it.
    """
    ordered = sorted(needs, key=lambda need: need.name)
    return {n.field: find_source(session, n.name, n.field, lock=True).step for n in ordered}


def refuse_if_held(session: Session, kind: Held, name: str) -> None:
    """Between two trials no job needs what a sweep's next one will."""
    if sweep := session.scalar(select(Hold.sweep_id).where(Hold.kind == kind, Hold.name == name)):
        raise Conflict(f"{kind}_needed", f"sweep {sweep} needs the {kind} {name}; cancel it first")
