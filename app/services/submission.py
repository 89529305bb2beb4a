"""From a request to a queued job. Whatever can be known to fail is refused here."""

import hashlib
import json
import re
import secrets
from typing import Any

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.backend import Backend
from app.database import now
from app.errors import Conflict, Invalid
from app.schemas.jobs import JobRequest, JobView
from app.services.checkpoints import checkpoints_of, find_checkpoint
from app.services.datasets import dataset_folder
from app.services.jobs import view_job
from app.services.status import find_job, set_status, wanted_checkpoint
from app.services.trainers import get_descriptor
from app.tables import FINAL, Job
from trainers.config import TrainerConfig, overlay
from trainers.descriptor import Descriptor
from trainers.errors import DataError
from trainers.strict import suggest

WEIGHTS = re.compile(r"([^@]+)(@(best|last|[0-9]{1,9}))?")


def submit(
    backend: Backend, request: JobRequest, owner: str, idempotency_key: str | None
) -> JobView:
    digest = hashlib.sha256(json.dumps(request.model_dump(), sort_keys=True).encode()).hexdigest()
    key = idempotency_key and f"{owner}/{idempotency_key}"
    if earlier := _submitted_before(backend, key, digest):
        return earlier
    job = resolve(backend, request)
    job.id, job.owner, job.idempotency_key, job.request_digest = (
        secrets.token_hex(6),
        owner,
        key,
        digest,
    )
    try:
        with backend.database.write() as session:
            if job.weights:
                # Again, under the source's lock, so that retention cannot take the checkpoint.
                job.source_step = source_step(
                    session, find_source(session, job.weights, lock=True), job.weights
                )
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


def resolve(backend: Backend, request: JobRequest) -> Job:
    """The job that a request asks for, checked but not stored."""
    source = None
    if request.weights:
        with backend.database.read() as session:
            source = find_source(session, request.weights)
            source_step(session, source, request.weights)
    elif request.kind != "train":
        raise Invalid({"weights": f"name the training job whose weights to {request.kind} with"})
    descriptor = get_descriptor(request.trainer or (source.trainer if source else None), "trainer")
    if source and source.trainer != descriptor.name:
        raise Invalid(
            {"weights": f"job {source.id} trained {source.trainer}, not {descriptor.name}"}
        )
    dataset = request.dataset or (source.dataset if source and request.kind != "predict" else None)
    config = _resolve_config(request, descriptor, source, dataset)
    try:
        with dataset_folder(backend, dataset, peek=True) as folder:
            descriptor.check_dataset(request.kind, config, folder)
    except DataError as error:
        raise Invalid({error.field: str(error)}) from None
    except OSError as error:
        raise Invalid({"dataset": f"cannot read {error.filename}: {error.strerror}"}) from None
    resolved = {
        "trainer": descriptor.name,
        "dataset": dataset,
        "config": config.model_dump(mode="json"),
    }
    return Job(**request.model_dump() | resolved, source_id=source.id if source else None)


def _resolve_config(
    request: JobRequest, descriptor: Descriptor, source: Job | None, dataset: str | None
) -> TrainerConfig:
    training, kind = request.kind == "train", descriptor.config
    preset = request.preset or ("default" if training else None)
    if preset and preset not in descriptor.presets:
        hint = suggest(preset, list(descriptor.presets))
        raise Invalid({"preset": f"there is no preset {preset!r}; {hint}"})
    values: dict[str, Any] = descriptor.presets[preset] if preset else {}
    if source and not training:
        dropped = {"split"} if dataset == source.dataset else {"split", *kind.dataset_keys}
        values = overlay({k: v for k, v in source.config.items() if k not in dropped}, values)
    model = {k: v for k, v in source.config.items() if k in kind.model_keys} if source else {}
    config = validate_config(descriptor, overlay(values | model, request.config))
    resolved = config.model_dump(mode="json")
    if not training and (changed := [key for key in model if resolved[key] != model[key]]):
        raise Invalid(
            {f"config.{key}": "this comes from the weights; leave it out" for key in changed}
        )
    return config


def validate_config(descriptor: Descriptor, values: dict[str, Any]) -> TrainerConfig:
    try:
        return descriptor.config.model_validate(values)
    except ValidationError as error:
        raise Invalid.of(error.errors(), "config") from None


def find_source(session: Session, weights: str, *, lock: bool = False) -> Job:
    match = WEIGHTS.fullmatch(weights)
    if not match:
        raise Invalid({"weights": "expected a job's id, alone or with @best, @last or @<step>"})
    source = find_job(session, match[1], lock=lock)
    if source is None:
        raise Invalid({"weights": f"there is no job {match[1]!r}; GET /jobs lists them"})
    if source.kind != "train":
        raise Invalid({"weights": f"job {source.id} trains nothing; name the job that it used"})
    return source


def source_step(session: Session, source: Job, weights: str) -> int | None:
    """The step of the checkpoint that `weights` names, or None if that must be waited for."""
    which = wanted_checkpoint(weights)
    if source.status not in FINAL and not which.isdigit():
        return None
    checkpoint = find_checkpoint(session, source.id, which)
    if checkpoint is None:
        steps = ", ".join(str(each.step) for each in checkpoints_of(session, source.id)) or "none"
        raise Invalid(
            {"weights": f"job {source.id} has no such checkpoint; its steps are: {steps}"}
        )
    return checkpoint.step
