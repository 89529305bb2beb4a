"""Storing a sweep, once however often it is sent."""

import secrets
from functools import partial

from app.backend import Backend
from app.database import now
from app.schemas.sweeps import SweepRequest
from app.services.access import Caller
from app.services.idempotency import create_once
from app.services.needs import secure
from app.services.sweeps.resolution import resolve_sweep
from app.tables import Hold, Sweep


def submit_sweep(
    backend: Backend, request: SweepRequest, caller: Caller, idempotency_key: str | None
) -> str:
    create = partial(_create, backend, request, caller)
    return create_once(
        backend, Sweep, request, caller, idempotency_key, create, lambda _, sweep: sweep.id
    )


def _create(
    backend: Backend, request: SweepRequest, caller: Caller, key: str | None, digest: str
) -> str:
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
    with backend.database.write() as session:
        secure(session, needs)
        sweep.status, sweep.created_at = "running", now(session)
        session.add(sweep)
    return sweep.id
