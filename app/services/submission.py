"""Putting a job into the queue, once however often it is sent."""

import hashlib
import json
import secrets
from typing import TypeVar

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.backend import Backend
from app.database import now
from app.errors import Conflict
from app.schemas.jobs import JobRequest, JobView
from app.services.access import Caller
from app.services.jobs import view_job
from app.services.needs import secure
from app.services.resolution import resolve
from app.services.status import set_status
from app.tables import Job, Sweep

Submitted = TypeVar("Submitted", Job, Sweep)


def submit(
    backend: Backend,
    request: JobRequest,
    caller: Caller,
    idempotency_key: str | None,
    *,
    instant: bool = False,
) -> JobView:
    digest = digest_of(request)
    key = idempotency_key and f"{caller.owner}/{idempotency_key}"
    if earlier := _submitted_before(backend, key, digest):
        return earlier
    job = resolve(backend, request, caller)
    job.idempotency_key, job.request_digest, job.instant = key, digest, instant
    try:
        with backend.database.write() as session:
            enqueue(session, job)
            return view_job(session, job)
    except IntegrityError:
        if earlier := _submitted_before(backend, key, digest):
            return earlier
        raise


def digest_of(request: BaseModel) -> str:
    return hashlib.sha256(json.dumps(request.model_dump(), sort_keys=True).encode()).hexdigest()


def enqueue(session: Session, job: Job) -> None:
    """Store a resolved job."""
    steps = secure(session, job.needs)
    for need in job.needs:
        need.source_step = steps[need.field]
    job.id, job.created_at = secrets.token_hex(6), now(session)
    job.attempts, job.event_count = [], 0
    session.add(job)
    set_status(session, job, "queued")


def find_repeated(
    session: Session, table: type[Submitted], key: str, digest: str
) -> Submitted | None:
    """What an earlier request with this idempotency key created."""
    row = session.scalar(select(table).where(table.idempotency_key == key))
    if row and row.request_digest != digest:
        raise Conflict(
            "idempotency_key_reused",
            f"this Idempotency-Key created {table.__name__.lower()} {row.id} from another request; "
            "use a new key",
        )
    return row


def _submitted_before(backend: Backend, key: str | None, digest: str) -> JobView | None:
    if not key:
        return None
    with backend.database.read() as session:
        job = find_repeated(session, Job, key, digest)
        return view_job(session, job) if job else None
