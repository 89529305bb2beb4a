"""Each run of a job is an attempt under a lease. Once it has ended, it can change nothing."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select, tuple_, update
from sqlalchemy.orm import Session

from app.database import now
from app.schemas.jobs import Failure
from app.services.control import STOPPED
from app.services.logs import add_log
from app.services.status import find_job, set_status
from app.services.tidying import add_chore, job_folder
from app.tables import Attempt, Job, Outcome, Worker

MAX_BACKOFF_SECONDS = 300


@dataclass(frozen=True)
class Lease:
    job_id: str
    attempt: int

    @property
    def log_fields(self) -> dict[str, object]:
        return {"job_id": self.job_id, "attempt": self.attempt}


class LeaseLost(Exception):
    """The attempt has ended; another worker may have the job by now."""


@dataclass(frozen=True)
class Held:
    """A running attempt in which a worker has a seat."""

    lease: Lease
    node: int
    stopping: bool
    #: A node after the first has nothing to do until the first is ready to meet it.
    ready: bool


def held_by(session: Session, worker_id: str) -> list[Held]:
    rows = session.execute(
        select(
            Attempt.job_id,
            Attempt.number,
            Attempt.seats,
            Attempt.yielding,
            Attempt.meeting,
            Job.stopping,
        )
        .join(Job)
        .where(Attempt.lease_until.is_not(None))
        .where((Attempt.worker_id == worker_id) | (Job.resources["nodes"].as_integer() > 1))
    )
    return [
        Held(
            Lease(row.job_id, row.number),
            node,
            bool(row.stopping or row.yielding),
            node == 0 or row.meeting is not None,
        )
        for row in rows
        for node, seat in enumerate(row.seats)
        if seat["worker_id"] == worker_id
    ]


def renew(session: Session, leases: Collection[Lease], lease_seconds: float) -> None:
    """Extend the leases that are still held, even expired ones."""
    if leases:
        time = now(session)
        named = tuple_(Attempt.job_id, Attempt.number).in_([(x.job_id, x.attempt) for x in leases])
        session.execute(
            update(Attempt)
            .where(named, Attempt.lease_until.is_not(None))
            .values(seen_at=time, lease_until=time + lease_seconds)
        )


def ask_to_yield(
    session: Session, job_ids: Collection[str], why: str, *, wait: bool = False
) -> None:
    """Have running jobs save and go back to the queue. Without `wait`, busy ones are left out."""
    running = select(Attempt).where(
        Attempt.job_id.in_(job_ids), Attempt.lease_until.is_not(None), Attempt.yielding.is_(None)
    )
    for attempt in session.scalars(running.with_for_update(skip_locked=not wait, key_share=True)):
        attempt.yielding = why


def hold(session: Session, lease: Lease) -> tuple[Job, Attempt]:
    """Lock the job for a write by this attempt."""
    job = find_job(session, lease.job_id, lock=True)
    attempt = session.get(Attempt, (lease.job_id, lease.attempt)) if job else None
    if job is None or attempt is None or attempt.lease_until is None:
        raise LeaseLost
    return job, attempt


def end_lost_attempts(session: Session, of_worker: str | None = None) -> int:
    """End the attempts that have lost a worker, or all that a restarted worker once had."""
    time, ended = now(session), 0
    alive = set(session.scalars(select(Worker.id).where(Worker.alive_until > time)))

    def lost_workers(attempt: Attempt) -> list[str]:
        if attempt.lease_until is None:
            return []
        if of_worker:
            return [seat["worker"] for seat in attempt.seats if seat["worker_id"] == of_worker]
        gone = [seat["worker"] for seat in attempt.seats[1:] if seat["worker_id"] not in alive]
        return [attempt.worker] if attempt.lease_until < time else gone

    running = select(Attempt).where(Attempt.lease_until.is_not(None)).order_by(Attempt.job_id)
    if not of_worker:
        running = running.where((Attempt.lease_until < time) | Attempt.meeting.is_not(None))
    for suspect in list(filter(lost_workers, session.scalars(running))):
        locked = (
            select(Job, Attempt)
            .join(Job.attempts)
            .where(Attempt.job_id == suspect.job_id, Attempt.number == suspect.number)
            .with_for_update(skip_locked=not of_worker, key_share=True)
            .execution_options(populate_existing=True)
        )
        for job, attempt in session.execute(locked).all():
            if names := lost_workers(attempt):
                how = "was restarted" if of_worker else "stopped answering"
                failure = Failure(code="worker_lost", message=f"the worker {names[0]} {how}")
                end_attempt(session, job, attempt, "lost", failure)
                ended += 1
    return ended


def end_attempt(
    session: Session, job: Job, attempt: Attempt, outcome: Outcome, failure: Failure | None = None
) -> None:
    """Decide what becomes of the job. Every outcome but finished and stopped has a failure."""
    time = now(session)
    attempt.lease_until, attempt.ended_at, attempt.outcome = None, time, outcome
    attempt.meeting = None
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
        attempt.detail = attempt.yielding or "its worker or process was told to stop"
        set_status(session, job, "queued", attempt.detail)
    elif job.retries < job.max_retries:
        # A single mishap costs no wait: 0, 2, 6, 14 … seconds.
        set_status(session, job, "queued", failure.message)
        job.not_before += min(2 * (2 ** min(job.retries, 10) - 1), MAX_BACKOFF_SECONDS)
        job.retries += 1
    else:
        message = f"{failure.message}; after {job.retries} retries, only a resume goes on"
        set_status(session, job, "failed", error=Failure(code=failure.code, message=message))
