"""From a request to a sweep with all filled in. Whatever can be known to fail is refused here."""

import json
import random
import secrets
from collections.abc import Iterator
from difflib import get_close_matches
from string import digits
from typing import Any

from sqlalchemy import select

from app.backend import Backend
from app.errors import Invalid
from app.schemas.sweeps import MAX_TRIALS, Dimension, SweepRequest
from app.services.access import Caller
from app.services.resolution import resolve
from app.services.sweeps.halving import HEAT, RUNGS
from app.services.sweeps.space import request_for, size_of, values_of
from app.services.trainers import get_descriptor
from app.tables import Goal, Job, Json, Need, Sweep
from trainers.config import MAX_STEPS, Timeline
from trainers.strict import suggest

#: Random companions that a value is tried with, before it counts as wrong in itself.
COMPANIONS = 30
PREFIXES = "validation/", "test/", "train/", "speed/", "system/"
RECENT_JOBS = 20


def resolve_sweep(
    backend: Backend, request: SweepRequest, caller: Caller
) -> tuple[Sweep, list[Need]]:
    """The sweep, checked but not stored, and the weights that its trials can need."""
    if request.job.kind not in ("train", "evaluate"):
        raise Invalid({"job.kind": "a sweep's trials train or evaluate"})
    template = request.job.model_dump(exclude_unset=True)
    space = {key: _plain(key, request.space) for key in request.space}
    probe = Probe(backend, caller, template, space)
    probe.try_all()
    first = probe.jobs[0]
    metric, goal = _metric(backend, request, first)
    prune = request.prune and request.sampler != "grid" and first.kind == "train"
    config = dict(request.job.config)
    if first.kind == "evaluate" and "split" not in space:
        config["split"] = metric.partition("/")[0]
    elif (
        prune and "evaluate_every" not in config | space and any(map(_seldom_validates, probe.jobs))
    ):
        config["evaluate_every"] = f"{RUNGS[0][0]:.0%}"
    for need in first.needs:
        if need.field == "weights" and need.source_step is not None:  # Its job may train on.
            template["weights"] = f"{need.source_id}@{need.source_step}"
    sweep = Sweep(
        name=request.name or request.job.name,
        owner=caller.owner,
        role=caller.role,
        max_priority=caller.max_priority,
        max_devices=caller.max_devices,
        job=template | {"trainer": first.trainer, "dataset": first.dataset, "config": config},
        space=space,
        metric=metric,
        goal=goal,
        sampler=request.sampler,
        seed=secrets.randbelow(2**31) if request.seed is None else request.seed,
        total_trials=_count(request, space),
        parallel=request.parallel,
        prune=prune,
    )
    return sweep, list({need.name: need for job in probe.jobs for need in job.needs}.values())


def _plain(key: str, space: dict[str, Dimension]) -> Json:
    if not all(key.split(".")) or key.startswith("config."):
        raise Invalid({f"space.{key}": "name a key inside the config, such as optimizer.lr"})
    if outer := next((other for other in space if key.startswith(f"{other}.")), None):
        raise Invalid({f"space.{key}": f"this is part of {outer}, which the space has too"})
    given = space[key].model_dump(exclude_defaults=True)
    return {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in given.items()}


class Probe:
    """Resolves a job for every choice and both ends of every range."""

    def __init__(self, backend: Backend, caller: Caller, template: Json, space: Json) -> None:
        self._backend, self._caller, self._template, self._space = backend, caller, template, space
        self._values = {k: d.get("choices") or [d["low"], d["high"]] for k, d in space.items()}
        self._accepted: list[Json] = []
        self.jobs: list[Job] = []

    def try_all(self) -> None:
        for key, values in self._values.items():
            for value in values:
                if not any(params[key] == value for params in self._accepted):
                    self._require(key, value)
        for key, dimension in self._space.items():
            if all(isinstance(dimension.get(end), int) for end in ("low", "high")):
                at_low = next(each for each in self._accepted if each[key] == dimension["low"])
                try:
                    self._resolve(at_low | {key: dimension["low"] + 0.5})
                except Invalid:
                    dimension["integer"] = True

    def _resolve(self, params: Json) -> Job:
        return resolve(self._backend, request_for(self._template, params), self._caller)

    def _companions(self, place: int) -> Iterator[Json]:
        # The other keys' values at the same place come first, so that one job tries many.
        yield {key: values[place % len(values)] for key, values in self._values.items()}
        yield from self._accepted[:1]
        chance = random.Random(0)
        for _ in range(COMPANIONS):
            yield {key: chance.choice(values) for key, values in self._values.items()}

    def _require(self, key: str, value: Any) -> None:
        """A value may be wrong only beside some others, as an image's height is for a network."""
        refusals: dict[str, dict[str, str]] = {}
        for others in self._companions(self._values[key].index(value)):
            params = others | {key: value}
            if repr(params) not in refusals:
                try:
                    self.jobs.append(self._resolve(params))
                    return self._accepted.append(params)
                except Invalid as problem:
                    refusals[repr(params)] = dict(
                        self._blame(e, key, params) for e in problem.errors
                    )
        raise Invalid(min(refusals.values(), key=len))

    def _blame(self, error: dict[str, str], tried: str, params: Json) -> tuple[str, str]:
        """The field of the sweep's request that a job's error is about, and the message."""
        path, message = error["path"], error["message"]
        for key in tried, *params:
            inner, outer = sorted((f"config.{key}.", f"{path}."), key=len, reverse=True)
            if inner.startswith(outer):
                values = params if path == "config" else {key: params[key]}
                shown = ", ".join(f"{k} {json.dumps(v)}" for k, v in values.items())
                cause = "" if message.startswith("unknown key") else f"with {shown}: "
                return f"space.{key}", cause + message
        return f"job.{path}", message


def _count(request: SweepRequest, space: Json) -> int:
    size = size_of(space)
    if request.sampler != "grid":
        return int(min(request.trials or HEAT, size))
    if real := [key for key, dimension in space.items() if values_of(dimension) is None]:
        raise Invalid({f"space.{key}": "a grid takes choices, or whole numbers" for key in real})
    if size > MAX_TRIALS:
        raise Invalid({"space": f"this grid has {size:,.0f} trials; the most is {MAX_TRIALS:,}"})
    if request.trials and request.trials < size:
        raise Invalid({"trials": f"this grid has {size:.0f}; leave `trials` out, or use random"})
    return int(size)


def _seldom_validates(job: Job) -> bool:
    """Too seldom for the first rung, at some size of the data. `patience` counts validations."""
    config = job.config
    timelines = (Timeline(n, config["steps"] or config["epochs"] * n) for n in (1, MAX_STEPS))
    return not config["patience"] and any(
        each.steps(config["evaluate_every"]) > each.steps(f"{RUNGS[0][0]:.0%}")
        for each in timelines
    )


def _metric(backend: Backend, request: SweepRequest, job: Job) -> tuple[str, Goal]:
    with backend.database.read() as session:
        descriptor = get_descriptor(session, job.trainer, "job.trainer")
    split = request.job.config.get("split") if job.kind == "evaluate" else None
    headline = descriptor.headline or next(iter(descriptor.best))
    metric = request.metric or f"{split or 'validation'}/{headline}"
    prefix, _, name = metric.partition("/")
    goals: dict[str, Goal] = {"loss": "min", **descriptor.best}
    _check_name(backend, job, metric, list(goals))
    if job.kind == "evaluate" and prefix not in ([split] if split else ["validation", "test"]):
        raise Invalid({"metric": f"these trials give {split or 'validation'}/… scores"})
    if prefix == "test" and job.kind == "train" and request.sampler != "grid":
        why = "a search steered by test scores leaves no honest one"
        raise Invalid({"metric": f"{why}; give validation/{name}. Finished trials are tested too"})
    if not (goal := request.goal or goals.get(name)):
        raise Invalid({"goal": f"say whether {metric} should be max or min"})
    return metric, goal


def _check_name(backend: Backend, job: Job, metric: str, scores: list[str]) -> None:
    """No list has all that a trainer may report, so only a near miss is sure to be wrong."""
    recent = select(Job.latest).where(Job.trainer == job.trainer, Job.status == "succeeded")
    with backend.database.read() as session:
        seen = session.scalars(recent.order_by(Job.number.desc()).limit(RECENT_JOBS)).all()
    known = {"train/loss", *(p + name for p in PREFIXES[:2] for name in scores)}.union(*seen)
    if metric in known:
        return
    prefix, _, name = metric.rpartition("/")
    if not metric.startswith(PREFIXES):
        meant = suggest(f"validation/{name}", sorted(known))
        raise Invalid({"metric": f"there is no series {metric!r}; {meant}"})
    siblings = {k.rpartition("/")[2].lower(): k for k in known if k.startswith(f"{prefix}/")}
    for near in get_close_matches(name.lower(), siblings, n=1, cutoff=0.85):
        # rank5 beside rank1 is no slip.
        if near == name.lower() or near.strip(digits) != name.lower().strip(digits):
            raise Invalid({"metric": f"there is no {metric!r}; did you mean {siblings[near]!r}?"})
