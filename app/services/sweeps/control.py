"""Finding, ending and deleting sweeps."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.database import now
from app.errors import Conflict, NotFound
from app.schemas.jobs import Failure
from app.services import control
from app.services.access import SERVERS_OWN, Caller
from app.tables import Job, Sweep, SweepStatus, Token, Trial


def caller_of(sweep: Sweep) -> Caller:
    limits = Token(max_priority=sweep.max_priority, max_devices=sweep.max_devices)
    return Caller(sweep.owner, sweep.role, limits)


def get_sweep(session: Session, sweep_id: str, *, lock: bool = False) -> Sweep:
    """The lock holds its unfinished jobs too."""
    query = select(Sweep).where(Sweep.id == sweep_id)
    sweep = session.scalar(query.with_for_update(key_share=True) if lock else query)
    if sweep is None:
        raise NotFound(f"there is no sweep {sweep_id!r}; GET /sweeps lists them")
    unended = select(Trial.job_id).where(Trial.sweep_id == sweep_id, Trial.outcome.is_(None))
    jobs = select(Job).where(Job.id.in_(unended)).order_by(Job.number)
    # The session keeps only what is referred to. So kept, these need no query each.
    session.info["jobs"] = session.scalars(
        jobs.with_for_update(key_share=True) if lock else jobs
    ).all()
    return sweep


def end_sweep(
    session: Session, sweep: Sweep, status: SweepStatus, error: Failure | None = None
) -> None:
    sweep.status, sweep.finished_at, sweep.holds = status, now(session), []
    sweep.error = error.model_dump() if error else None
    for trial in sweep.trials:
        if job := trial.open_job:
            control.stop(session, SERVERS_OWN, job.id, "cancel")


def cancel_sweep(session: Session, caller: Caller, sweep_id: str) -> Sweep:
    sweep = get_sweep(session, sweep_id, lock=True)
    caller.require_own(sweep)
    if sweep.status == "running":
        end_sweep(session, sweep, "cancelled")
    elif sweep.status != "cancelled":
        raise Conflict("wrong_status", f"sweep {sweep.id} has already ended as {sweep.status}")
    return sweep


def delete_sweep(session: Session, caller: Caller, sweep_id: str, *, jobs: bool) -> None:
    sweep = get_sweep(session, sweep_id, lock=True)
    caller.require_own(sweep)
    if sweep.status == "running":
        raise Conflict("sweep_running", f"sweep {sweep.id} is running; cancel it first")
    its_jobs = select(Job).where(Job.id.in_([t.job_id for t in sweep.trials])).order_by(Job.number)
    for job in session.scalars(its_jobs.with_for_update(key_share=True)).all():
        job.sweep = job.standing = None
        if jobs:
            control.delete_job(session, caller, job.id)
    session.delete(sweep)
