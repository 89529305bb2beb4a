"""From a request to a job with all filled in. Whatever can be known to fail is refused here."""

import math
import os
from fnmatch import fnmatch
from typing import Any

from pydantic import ValidationError

from app.backend import Backend
from app.errors import Forbidden, Invalid
from app.schemas.jobs import JobRequest, Resources
from app.services.access import Caller
from app.services.datasets import confine, is_plugins_sample
from app.services.exports import check_export
from app.services.layouts import check_layout
from app.services.needs import Source, find_source
from app.services.trainers import find_descriptor, get_descriptor
from app.tables import Dataset, Job, Need
from trainers.config import TrainerConfig, overlay
from trainers.descriptor import Descriptor
from trainers.references import HUB_NAME, Reference
from trainers.strict import suggest


def resolve(
    backend: Backend, request: JobRequest, caller: Caller, *, continuing: bool = False
) -> Job:
    """The job that a request asks for, checked but not stored.

    Work that is `continuing` waits for a plugin that is broken or gone, and is not refused.
    """
    caller.require_priority(request.priority)
    source = _weights(backend, request)
    labelled = request.kind in ("train", "evaluate")
    dataset = request.dataset or (source.dataset if source and labelled else None)
    with backend.database.glance() as session:
        row = session.get(Dataset, dataset) if dataset else None
        trainer = request.trainer or (source.trainer if source else None)
        known = find_descriptor(session, trainer) if continuing and trainer else None
        descriptor = known or get_descriptor(session, trainer, "trainer")
    if source:
        _check_trainer(source, descriptor.name, "weights")
    if request.kind == "export":
        check_export(backend, request, descriptor)
    confine(caller, dataset, row)
    config = _resolve_config(request, descriptor, source, dataset)
    needs = [source.need("weights")] if source else []
    for key, reference in config.references(request.kind, source.config if source else {}).items():
        name = getattr(config, key)
        chosen_before = source and not source.uploaded and source.config.get(key) == name
        if name.startswith("/") and not chosen_before:
            caller.require_admin(f"name a path as config.{key}; give a model's name")
        needs += _referenced(backend, f"config.{key}", name, reference)
    if request.kind != "export" and not is_plugins_sample(backend, dataset, descriptor):
        check_layout(backend, dataset, row, descriptor, request.kind, config)
    resolved = {
        "trainer": descriptor.name,
        "dataset": dataset,
        "config": config.model_dump(mode="json"),
    }
    job = Job(**request.model_dump() | resolved, needs=needs)
    job.owner, job.device_cap = caller.owner, caller.max_devices
    check_resources(job, descriptor, caller)
    return job


def check_resources(job: Job, descriptor: Descriptor, caller: Caller) -> None:
    try:
        resources = Resources.model_validate(job.resources)
    except ValidationError as error:
        raise Invalid.of(error.errors(), "resources") from None
    ranks = math.ceil(resources.devices) * resources.nodes
    if caller.max_devices and ranks > caller.max_devices:
        raise Forbidden(f"this token's jobs can use {caller.max_devices} devices, not {ranks}")
    if job.kind in ("predict", "export") and ranks > 1:
        raise Invalid({"resources": f"a job of the kind {job.kind} uses one device"})
    least = ranks * job.config["accumulate"] * descriptor.config.smallest_part
    if job.kind == "train" and job.config["batch_size"] < least:
        fix = f"it is the total over {ranks} devices and `accumulate`; give at least {least}"
        raise Invalid({"config.batch_size": fix})


def _weights(backend: Backend, request: JobRequest) -> Source | None:
    if not request.weights:
        if request.kind != "train":
            raise Invalid({"weights": f"name the job or the model to {request.kind} with"})
        return None
    with backend.database.read() as session:
        source = find_source(session, request.weights, "weights")
    if source.trainer is None:
        raise Invalid({"weights": f"no trainer knows the files of {source} as its own"})
    return source


def _check_trainer(source: Source, trainer: str, field: str) -> None:
    if source.trainer != trainer:
        raise Invalid({field: f"{source} is of {source.trainer or 'no trainer'}, not {trainer}"})


def _referenced(backend: Backend, field: str, name: str, reference: Reference) -> list[Need]:
    """Paths and hub names are left to the job's process."""
    if not reference.trainer and name.startswith("/"):
        if not os.path.exists(name):
            raise Invalid({field: f"there is no {name}; the server and the workers must see it"})
        return []
    if not reference.trainer and HUB_NAME.fullmatch(name):
        allowed = backend.settings.hub_models
        if not any(fnmatch(name.lower(), pattern.lower()) for pattern in allowed):
            fix = "add it to TRAINDOCK_HUB_MODELS, or upload its files with PUT /models/{name}"
            raise Invalid({field: f"{name} is not among {', '.join(allowed)}; {fix}"})
        return []
    with backend.database.read() as session:
        source = find_source(session, name, field)
    if reference.trainer:
        _check_trainer(source, reference.trainer, field)
    elif source.trainer and not source.imported:
        raise Invalid({field: f"{source} is a whole {source.trainer} model; give it as `weights`"})
    return [source.need(field)]


def _resolve_config(
    request: JobRequest, descriptor: Descriptor, source: Source | None, dataset: str | None
) -> TrainerConfig:
    training, kind = request.kind == "train", descriptor.config
    preset = request.preset or ("default" if training or (source and source.imported) else None)
    if preset and preset not in descriptor.presets:
        hint = suggest(preset, list(descriptor.presets))
        raise Invalid({"preset": f"there is no preset {preset!r}; {hint}"})
    values: dict[str, Any] = descriptor.presets[preset] if preset else {}
    if source and source.imported:
        values = overlay(values, source.config)
    elif source and not training:
        dropped = {"split", "warm_optimizers"}
        dropped |= kind.dataset_keys if dataset != source.dataset else set()
        earlier = still_known(descriptor, source.config)
        values = overlay({k: v for k, v in earlier.items() if k not in dropped}, values)
    model = {k: v for k, v in source.config.items() if k in kind.model_keys} if source else {}
    config = validate_config(descriptor, overlay(values | model, request.config))
    resolved = config.model_dump(mode="json")
    if not training and (changed := [key for key in model if resolved[key] != model[key]]):
        raise Invalid(
            {f"config.{key}": "this comes from the weights; leave it out" for key in changed}
        )
    if config.warm_optimizers and not source:
        raise Invalid({"config.warm_optimizers": "name the `weights` whose state to start with"})
    return config


def still_known(descriptor: Descriptor, config: dict[str, Any]) -> dict[str, Any]:
    """An earlier job's config, without the keys that its plugin has lost since."""
    return {key: value for key, value in config.items() if key in descriptor.config.model_fields}


def validate_config(descriptor: Descriptor, values: dict[str, Any]) -> TrainerConfig:
    try:
        return descriptor.config.model_validate(values)
    except ValidationError as error:
        raise Invalid.of(error.errors(), "config") from None
