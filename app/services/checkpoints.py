"""Which checkpoints a job has, which it keeps, and going back to one."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from sqlalchemy import CursorResult, delete, select
from sqlalchemy.orm import Session

from app.schemas.events import CheckpointEvent, ProgressEvent, RewindEvent
from app.schemas.outputs import CheckpointView
from app.services.events import add_event, set_progress
from app.services.metrics import drop_metrics_after
from app.services.results import set_result
from app.tables import Artifact, Checkpoint, Event, Hold, Job, Json, Need

RESUME_POINTS = 2


def checkpoints_of(session: Session, job_id: str) -> Sequence[Checkpoint]:
    """Newest first."""
    query = select(Checkpoint).where(Checkpoint.job_id == job_id).order_by(Checkpoint.step.desc())
    return session.scalars(query).all()


def find_checkpoint(session: Session, job_id: str, which: str) -> Checkpoint | None:
    """`which` is a step, "last" or "best"; a job that never validated has its last as its best."""
    checkpoints = checkpoints_of(session, job_id)
    if not checkpoints or which == "last":
        return next(iter(checkpoints), None)
    newest = checkpoints[0]
    step = (newest.best_step or newest.step) if which == "best" else int(which)
    return next((each for each in checkpoints if each.step == step), None)


def is_sound(checkpoint: Checkpoint, file: Path) -> bool:
    """Whether a copy of one of the checkpoint's files has the content that was saved."""
    return bool(_digest(file, file.stat().st_ctime_ns) == checkpoint.checksums[file.name])


@lru_cache(256)  # A download in ranges asks many times.
def _digest(file: Path, _changed_at: int) -> str:
    with open(file, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def list_checkpoints(session: Session, job: Job) -> list[CheckpointView]:
    checkpoints = checkpoints_of(session, job.id)
    best = find_checkpoint(session, job.id, "best")
    return [
        CheckpointView.model_validate(
            vars(each) | {"best": each is best, "last": each is checkpoints[0]}
        )
        for each in reversed(checkpoints)
    ]


def add_checkpoint(session: Session, job: Job, checkpoint: Checkpoint) -> list[str]:
    """Returns the keys of those that it makes needless, to delete after the commit."""
    needless = []
    if unsettled := session.get(Checkpoint, (job.id, checkpoint.step)):
        needless.append(unsettled.key)
    session.merge(checkpoint)
    job.retries = 0
    set_result(session, job, _result_at(checkpoint))
    event = CheckpointEvent(step=checkpoint.step, best=checkpoint.best_step == checkpoint.step)
    add_event(session, job, event, checkpoint.settled_step)

    checkpoints = checkpoints_of(session, job.id)
    in_use = (
        select(Need.source_step)
        .join(Job)
        .where(Need.source_id == job.id, Job.status != "succeeded")
    )
    kept = {
        *(step for each in checkpoints[:RESUME_POINTS] for step in (each.step, each.best_step)),
        *[each.step for each in checkpoints if each.periodic][: job.config["keep_checkpoints"]],
        *session.scalars(in_use),
        *session.scalars(select(Hold.step).where(Hold.kind == "job", Hold.name == job.id)),
    }
    for each in checkpoints:
        if each.step not in kept:
            needless.append(each.key)
            session.delete(each)
    return needless


def _result_at(checkpoint: Checkpoint | None) -> Json | None:
    if checkpoint is None or checkpoint.best_step is None:
        return None
    return checkpoint.best_scores | {"best_step": checkpoint.best_step}


def rewind(session: Session, job: Job, checkpoint: Checkpoint | None) -> None:
    """Drop all that came after a checkpoint, or after the start."""
    step, settled = (checkpoint.step, checkpoint.settled_step) if checkpoint else (0, 0)
    session.execute(delete(Checkpoint).where(Checkpoint.job_id == job.id, Checkpoint.step > step))
    session.execute(
        delete(Artifact).where(
            Artifact.job_id == job.id, (Artifact.step > settled) | Artifact.final
        )
    )
    later = session.execute(delete(Event).where(Event.job_id == job.id, Event.step > settled))
    set_result(session, job, _result_at(checkpoint))
    if cast(CursorResult[Any], later).rowcount:
        drop_metrics_after(session, job, settled)
        add_event(session, job, RewindEvent(step=settled))
    if job.progress:
        set_progress(
            session, job, ProgressEvent.model_validate(job.progress | {"step": step, "epoch": None})
        )
