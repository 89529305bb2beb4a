"""Each run of a job is an attempt under a lease. Once it has ended, it can change nothing."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, or_, select, tuple_, update
from sqlalchemy.orm import Session, selectinload

from app.database import now
from app.schemas.jobs import Failure
from app.services.control import STOPPED
from app.services.fleet import DeviceType, Fleet
from app.services.logs import add_log
from app.services.status import find_job, set_status
from app.services.tidying import add_chore, job_folder
from app.tables import Attempt, Job, Need, Outcome, Worker

MAX_BACKOFF_SECONDS = 300


@dataclass(frozen=True)
class Lease:
    job_id: str
    attempt: int


class LeaseLost(Exception):
    """The attempt has ended; another worker may have the job by now."""


def claim(
    session: Session, worker: Worker, free: Mapping[DeviceType, str], lease_seconds: float
) -> tuple[Job, Attempt] | None:
    """Start the first queued job that fits one of the worker's free devices, named by type."""
    fleet = Fleet.read(session)
    device, pinned_to = Job.resources["device"].as_string(), Job.resources["worker"].as_string()
    fits: list[ColumnElement[bool]] = [device.in_(free)]
    for name in None, worker.name:
        if fleet.device_type({"device": "auto", "worker": name}) in free:
            fits.append(and_(device == "auto", pinned_to == name))
    job = session.scalar(
        select(Job)
        .where(
            Job.status == "queued",
            Job.not_before <= fleet.time,
            ~Job.needs.any(Need.awaited),
            pinned_to.is_(None) | (pinned_to == worker.name),
            or_(*fits),
        )
        .options(selectinload(Job.needs))
        .order_by(Job.priority.desc(), Job.number)
        .limit(1)
        .with_for_update(skip_locked=True, key_share=True)
    )
    if job is None:
        return None
    attempt = Attempt(
        number=len(job.attempts) + 1,
        worker_id=worker.id,
        worker=worker.name,
        device=free[fleet.device_type(job.resources)],
        started_at=fleet.time,
        seen_at=fleet.time,
        lease_until=fleet.time + lease_seconds,
    )
    job.attempts.append(attempt)
    job.started_at = job.started_at or fleet.time
    set_status(
        session, job, "running", f"attempt {attempt.number} on {worker.name}, {attempt.device}"
    )
    return job, attempt


def renew(session: Session, leases: Collection[Lease], lease_seconds: float) -> dict[Lease, bool]:
    """Extend the leases that are still held, even expired ones. Says which are asked to stop."""
    if not leases:
        return {}
    time = now(session)
    named = tuple_(Attempt.job_id, Attempt.number).in_([(x.job_id, x.attempt) for x in leases])
    held = session.execute(
        update(Attempt)
        .where(named, Attempt.lease_until.is_not(None))
        .values(seen_at=time, lease_until=time + lease_seconds)
        .returning(Attempt.job_id, Attempt.number)
    ).all()
    asked = select(Job.id).where(
        Job.id.in_([row.job_id for row in held]), Job.stopping.is_not(None)
    )
    stopping = set(session.scalars(asked))
    return {Lease(job_id, number): job_id in stopping for job_id, number in held}


def hold(session: Session, lease: Lease) -> tuple[Job, Attempt]:
    """Lock the job for a write by this attempt."""
    job = find_job(session, lease.job_id, lock=True)
    attempt = session.get(Attempt, (lease.job_id, lease.attempt)) if job else None
    if job is None or attempt is None or attempt.lease_until is None:
        raise LeaseLost
    return job, attempt


def end_lost_attempts(session: Session, of_worker: str | None = None) -> int:
    """End the attempts whose leases have run out, or all that a restarted worker once held."""
    lost = Attempt.lease_until < now(session)
    if of_worker:
        lost = Attempt.lease_until.is_not(None) & (Attempt.worker_id == of_worker)
    found = session.execute(
        select(Job, Attempt)
        .join(Job.attempts)
        .where(lost)
        .order_by(Job.number)
        .with_for_update(skip_locked=True, key_share=True)
    ).all()
    for job, attempt in found:
        how = "was restarted" if of_worker else "stopped answering"
        end_attempt(
            session,
            job,
            attempt,
            "lost",
            Failure(code="worker_lost", message=f"the worker {attempt.worker} {how}"),
        )
    return len(found)


def end_attempt(
    session: Session, job: Job, attempt: Attempt, outcome: Outcome, failure: Failure | None = None
) -> None:
    """Decide what becomes of the job. Every outcome but finished and stopped has a failure."""
    time = now(session)
    attempt.lease_until, attempt.ended_at, attempt.outcome = None, time, outcome
    if outcome != "lost":
        attempt.seen_at = time
    add_chore(session, job_folder(job.id))
    if failure:
        attempt.detail = failure.message
        add_log(session, job, f"attempt {attempt.number} ended: {failure.message}\n")
    if outcome == "finished":
        set_status(session, job, "succeeded")
    elif outcome == "failed":
        set_status(session, job, "failed", error=failure)
    elif job.stopping:
        attempt.detail = attempt.detail or STOPPED[job.stopping]
        set_status(session, job, STOPPED[job.stopping])
    elif job.timeout_seconds and job.run_seconds >= job.timeout_seconds:
        attempt.detail = (
            f"the job ran for {job.timeout_seconds:g} s; resume it with more timeout_seconds"
        )
        set_status(session, job, "failed", error=Failure(code="timeout", message=attempt.detail))
    elif failure is None:
        attempt.detail = "its worker or process was told to stop"
        set_status(session, job, "queued", attempt.detail)
    elif job.retries < job.max_retries:
        # A single mishap costs no wait: 0, 2, 6, 14 … seconds.
        job.not_before = time + min(2 * (2 ** min(job.retries, 10) - 1), MAX_BACKOFF_SECONDS)
        job.retries += 1
        set_status(session, job, "queued", failure.message)
    else:
        message = f"{failure.message}; after {job.retries} retries, only a resume goes on"
        set_status(session, job, "failed", error=Failure(code=failure.code, message=message))
