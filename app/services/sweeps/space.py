"""A sweep's space, and the job that one point of it asks for."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from app.schemas.jobs import JobRequest
from app.tables import Json
from trainers.config import overlay

SEED = "seed"


def values_of(dimension: Json) -> Sequence[Any] | None:
    """None for a range of real numbers."""
    if dimension.get("integer"):
        return range(dimension["low"], dimension["high"] + 1)
    return dimension.get("choices")


def size_of(space: Json) -> float:
    return math.prod(float(len(values_of(each) or ())) or math.inf for each in space.values())


def grid_of(space: Json) -> Iterator[Json]:
    """Every setting with one seed, then with the next, so that the table fills evenly."""
    keys = sorted(space, key=lambda key: key != SEED)
    for values in product(*(values_of(space[key]) or () for key in keys)):
        yield dict.fromkeys(space) | dict(zip(keys, values, strict=True))


def request_for(job: Json, params: Json) -> JobRequest:
    changes: Json = {}
    for key, value in params.items():
        *above, last = key.split(".")
        holder = changes
        for part in above:
            holder = holder.setdefault(part, {})
        holder[last] = value
    return JobRequest.model_validate(job | {"config": overlay(job.get("config", {}), changes)})
