"""Putting a job into the queue, once however often it is sent."""

import hashlib
import json
import secrets

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from app.backend import Backend
from app.database import now
from app.errors import Conflict
from app.schemas.jobs import JobRequest, JobView
from app.services.access import Caller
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
    digest = hashlib.sha256(json.dumps(request.model_dump(), sort_keys=True).encode()).hexdigest()
    key = idempotency_key and f"{caller.owner}/{idempotency_key}"
    if earlier := _submitted_before(backend, key, digest):
        return earlier
    job = resolve(backend, request, caller)
    job.id, job.idempotency_key, job.request_digest = secrets.token_hex(6), key, digest
    job.instant = instant
    try:
        with backend.database.write() as session:
            steps = secure(session, job.needs)
            for need in job.needs:
                need.source_step = steps[need.field]
            job.status, job.created_at = "queued", now(session)
            session.add(job)
            session.flush()
            set_status(session, job, "queued")
            return view_job(session, job)
    except IntegrityError:
        if earlier := _submitted_before(backend, key, digest):
            return earlier
        raise


def _submitted_before(backend: Backend, key: str | None, digest: str) -> JobView | None:
    if not key:
        return None
    with backend.database.read() as session:
        job = session.scalar(select(Job).where(Job.idempotency_key == key))
        if job and job.request_digest != digest:
            raise Conflict(
                "idempotency_key_reused",
                f"this Idempotency-Key created job {job.id} from another request; use a new key",
            )
        return view_job(session, job) if job else None
