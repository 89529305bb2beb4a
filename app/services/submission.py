"""Putting a job into the queue, once however often it is sent."""

import secrets

from sqlalchemy.orm import Session

from app.backend import Backend
from app.database import now
from app.schemas.jobs import JobRequest, JobView
from app.services.access import Caller
from app.services.idempotency import create_once
from app.services.jobs import view_job
from app.services.needs import secure
from app.services.resolution import resolve
from app.services.status import set_status
from app.tables import Job


def submit(
    backend: Backend,
    request: JobRequest,
    caller: Caller,
    idempotency_key: str | None,
    *,
    instant: bool = False,
) -> JobView:
    def create(key: str | None, digest: str) -> JobView:
        job = resolve(backend, request, caller)
        job.idempotency_key, job.request_digest, job.instant = key, digest, instant
        with backend.database.write() as session:
            enqueue(session, job)
            return view_job(session, job)

    return create_once(backend, Job, request, caller, idempotency_key, create, view_job)


def enqueue(session: Session, job: Job) -> None:
    """Store a resolved job."""
    steps = secure(session, job.needs)
    for need in job.needs:
        need.source_step = steps[need.field]
    job.id, job.created_at = secrets.token_hex(6), now(session)
    job.attempts, job.event_count = [], 0
    session.add(job)
    set_status(session, job, "queued")
