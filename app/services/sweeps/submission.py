"""Storing a sweep, once however often it is sent."""

import secrets

from sqlalchemy.exc import IntegrityError

from app.backend import Backend
from app.database import now
from app.schemas.sweeps import SweepRequest
from app.services.access import Caller
from app.services.needs import secure
from app.services.submission import digest_of, find_repeated
from app.services.sweeps.resolution import resolve_sweep
from app.tables import Hold, Sweep


def submit_sweep(
    backend: Backend, request: SweepRequest, caller: Caller, idempotency_key: str | None
) -> str:
    key, digest = idempotency_key and f"{caller.owner}/{idempotency_key}", digest_of(request)
    if earlier := _submitted_before(backend, key, digest):
        return earlier
    sweep, needs = resolve_sweep(backend, request, caller)
    sweep.id, sweep.idempotency_key, sweep.request_digest = secrets.token_hex(6), key, digest
    sweep.holds = [
        Hold(kind="job", name=need.source_id, step=need.source_step)
        if need.source_id
        else Hold(kind="model", name=need.model)
        for need in needs
    ]
    if dataset := sweep.job["dataset"]:
        sweep.holds.append(Hold(kind="dataset", name=dataset))
    try:
        with backend.database.write() as session:
            secure(session, needs)
            sweep.status, sweep.created_at = "running", now(session)
            session.add(sweep)
    except IntegrityError:
        if earlier := _submitted_before(backend, key, digest):
            return earlier
        raise
    return sweep.id


def _submitted_before(backend: Backend, key: str | None, digest: str) -> str | None:
    if not key:
        return None
    with backend.database.read() as session:
        sweep = find_repeated(session, Sweep, key, digest)
    return sweep.id if sweep else None
