"""The one place where a job's status changes."""

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.database import now
from app.errors import NotFound
from app.schemas.events import StatusEvent
from app.schemas.jobs import Failure
from app.services.checkpoints import find_checkpoint
from app.services.events import add_event
from app.services.sweeps.figures import note_status
from app.services.webhooks import tell_status
from app.tables import FINAL, Job, Need, Status

JOB = select(Job).where(Job.id == bindparam("id"))
LOCKED_JOB = JOB.with_for_update(key_share=True).execution_options(populate_existing=True)
WAITING_JOBS = (
    select(Job)
    .where(Job.id.in_(select(Need.job_id).where(Need.source_id == bindparam("id"), Need.awaited)))
    .where(Job.status.not_in(FINAL))
    .order_by(Job.number)
    .with_for_update(key_share=True)
)


def find_job(session: Session, job_id: str, *, lock: bool = False) -> Job | None:
    return session.scalar(LOCKED_JOB if lock else JOB, {"id": job_id})


def get_job(session: Session, job_id: str, *, lock: bool = False) -> Job:
    job = find_job(session, job_id, lock=lock)
    if job is None:
        raise NotFound(f"there is no job {job_id!r}; GET /jobs lists them")
    return job


def set_status(
    session: Session,
    job: Job,
    status: Status,
    reason: str | None = None,
    error: Failure | None = None,
) -> None:
    """The caller holds the job's lock."""
    job.status, job.stopping = status, None
    job.error = error.model_dump() if error else None
    job.finished_at = now(session) if status in FINAL else None
    if status == "queued":
        job.not_before = now(session)
    if job.progress:
        job.progress = job.progress | {"phase": None, "phase_done": None, "eta_seconds": None}
    if job.sweep:
        note_status(session, job)
    reason = error.message if error else reason
    add_event(session, job, StatusEvent(status=status, reason=reason))
    tell_status(session, job, reason)
    if status in FINAL:
        _release_waiting_jobs(session, job)


def wanted_checkpoint(weights: str) -> str:
    return weights.partition("@")[2] or "best"


def _release_waiting_jobs(session: Session, source: Job) -> None:
    for job in session.scalars(WAITING_JOBS, {"id": source.id}).all():
        for need in job.needs:
            if need.source_id != source.id or not need.awaited or job.status in FINAL:
                continue
            checkpoint = find_checkpoint(session, source.id, wanted_checkpoint(need.name))
            if source.status == "succeeded" and checkpoint:
                need.source_step, job.not_before = checkpoint.step, now(session)
            else:
                message = (
                    f"job {source.id}, whose weights this job waited for, ended as {source.status}"
                )
                set_status(
                    session, job, "failed", error=Failure(code="weights_failed", message=message)
                )
