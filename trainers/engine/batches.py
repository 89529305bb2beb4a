"""Which samples a step sees, with what randomness, and fetching them ahead of time."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from enum import IntEnum
from itertools import count, islice, pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from trainers.engine.threads import side_threads
from trainers.errors import DataError, JobError

Keys = np.ndarray
Batch = dict[str, Tensor]
#: A step's micro-batches, each with the number of samples that every rank has of it.
Parts = list[tuple[tuple[int, ...], Batch]]
Planner = Callable[[int, np.random.Generator], Sequence[Keys] | np.ndarray]
T = TypeVar("T")
R = TypeVar("R")

RUN_SECONDS = 0.002


class Purpose(IntEnum):
    """Keeps the random streams of one seed apart."""

    INITIALISE = 1
    PLAN = 2
    LOAD = 3
    STEP = 4
    EVALUATE = 5
    SPREAD = 6


def seed_torch(
    device: torch.device, seed: int, purpose: Purpose, step: int = 0, rank: int = 0
) -> None:
    # torch.manual_seed visits every backend, which costs more than the rest of the loop.
    # The CPU generator reads only the low 32 bits; an odd factor keeps all steps apart in them.
    value = (step * 0x9E3779B97F4A7C15 + hash((seed, int(purpose) + (rank << 8)))) % 2**63
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(value)


class Draws:
    """Randomness for `load` that depends on a sample's place in the whole batch.

    A sample gets the same numbers however the batch is cut into parts.
    """

    def __init__(self, seed: int, step: int, part: slice) -> None:
        self._entropy = (seed, Purpose.LOAD, step)
        self._part = part
        self._calls = count()

    def uniform(self, *shape: int) -> np.ndarray:
        """(samples, *shape) float32 values in [0, 1)."""
        rng = np.random.default_rng((*self._entropy, next(self._calls)))
        return rng.random((self._part.stop, *shape), np.float32)[self._part]

    def generators(self) -> list[np.random.Generator]:
        """A generator for each sample."""
        call = next(self._calls)
        places = range(self._part.start, self._part.stop)
        return [np.random.default_rng((*self._entropy, call, 1 + place)) for place in places]


def shuffled(samples: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """A plan of full batches in random order. A set smaller than a batch is repeated."""
    steps = max(1, samples // batch_size)
    return np.resize(rng.permutation(samples), (steps, batch_size))


class Plan:
    """The keys of every step, as a function of the seed."""

    def __init__(self, planner: Planner, seed: int) -> None:
        self._planner, self._seed = planner, seed
        self._epoch, self._batches = 0, self._draw(0)
        self.steps_per_epoch = len(self._batches)
        if not self.steps_per_epoch:
            raise DataError("the training data does not fill one batch; lower config.batch_size")

    def _draw(self, epoch: int) -> Sequence[Keys] | np.ndarray:
        return self._planner(epoch, np.random.default_rng((self._seed, Purpose.PLAN, epoch)))

    def keys(self, step: int) -> Keys:
        """Steps count from 1."""
        epoch, index = divmod(step - 1, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._draw(epoch)
            if len(self._batches) != self.steps_per_epoch:
                raise JobError(
                    "trainer_error",
                    f"plan gave {len(self._batches)} batches for epoch {epoch} and "
                    f"{self.steps_per_epoch} for the first; every epoch needs as many",
                )
        return self._batches[index]


def cut(samples: int, parts: int) -> list[slice]:
    """Nearly equal parts of a batch, none of them empty."""
    parts = min(parts, samples)
    return [slice(*ends) for ends in pairwise(samples * i // parts for i in range(parts + 1))]


def prefetch(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, in order, with a bounded number of results made ahead by threads."""
    if not threads:
        yield from map(function, items)
        return
    pool = side_threads(threads, "loader")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch_in_runs(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`prefetch`, with quick items handed over several at a time, since a handover costs more."""
    remaining, length = iter(items), 1

    def work(run: list[T]) -> list[R]:
        nonlocal length
        began = time.perf_counter()
        results = list(map(function, run))
        fitting = RUN_SECONDS * len(run) / (time.perf_counter() - began)
        length = max(1, min(int(fitting), 2 * len(run)))
        return results

    for results in prefetch(work, iter(lambda: list(islice(remaining, length)), []), threads):
        yield from results


def pinned(batch: Batch, device: torch.device) -> Batch:
    """Page-locked memory lets the copy to a GPU go without waiting."""
    return {k: v.pin_memory() for k, v in batch.items()} if device.type == "cuda" else batch


def moved(batch: Batch, device: torch.device) -> Batch:
    return {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
