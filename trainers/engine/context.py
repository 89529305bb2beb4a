"""What the engine lends a trainer outside the step: data, cache, progress and stopping."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch

from trainers.engine.batches import Batch, moved, pinned, prefetch
from trainers.engine.checkpoints import Weights
from trainers.engine.data_report import DataReport
from trainers.errors import DataError
from trainers.protocol import Notice, Progress, Report, Task

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

PROGRESS_SECONDS = 0.5

Send = Callable[[Report], None]
#: Asked between steps and between batches of every other phase, with the phase and the step.
ShouldStop = Callable[[str, int], bool]


class Interrupted(BaseException):
    """A stop was requested. Not an Exception, so that a trainer's handlers let it pass."""


class Context(ExitStack):
    def __init__(self, task: Task, send: Send, should_stop: ShouldStop) -> None:
        super().__init__()
        self.task = task
        self.send = send
        self.device = torch.device("cuda", 0) if task.device == "cuda" else torch.device("cpu")
        self.report = DataReport()
        #: The weights that the job evaluates, predicts with or starts from.
        self.weights: Weights | None = None
        self.progress = Progress("preparing")
        self._should_stop = should_stop
        self._reported_at = 0.0

    @property
    def dataset(self) -> Path:
        if self.task.dataset is None or not self.task.dataset.is_dir():
            raise DataError(f"the worker finds no dataset at {self.task.dataset}")
        return self.task.dataset

    def cached(self, key: str, build: Callable[[Path], None]) -> Path:
        """A folder that `build` fills once for all jobs on this machine."""
        return self.enter_context(self.task.cache.entry(key, build, waiting=self.advance))

    def notice(self, message: str) -> None:
        log.info(message)
        self.send(Notice(message))

    def begin(self, phase: str) -> None:
        self.publish(replace(self.progress, phase=phase, phase_done=None))

    def publish(self, progress: Progress) -> None:
        self.progress, self._reported_at = progress, time.monotonic()
        self.send(progress)

    def progress_is_due(self) -> bool:
        return time.monotonic() - self._reported_at >= PROGRESS_SECONDS

    def stop_requested(self, step: int) -> bool:
        return self._should_stop(self.progress.phase, step)

    def advance(self, done: int = 0, total: int = 0) -> None:
        """Call this often in long work: it shows that the job lives, and lets it be stopped."""
        if self.stop_requested(self.progress.step):
            raise Interrupted
        if self.progress_is_due():
            self.publish(replace(self.progress, phase_done=done / total if total else None))

    def each(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """`map` on all of the job's cores, with progress."""
        for done, result in enumerate(prefetch(function, items, self.task.threads)):
            self.advance(done, len(items))
            yield result

    def batches(
        self, samples: int, size: int, load: Callable[[slice], Batch]
    ) -> Iterator[tuple[slice, Batch]]:
        """Go through samples in order, loaded ahead and put on the device."""
        parts = [slice(start, min(start + size, samples)) for start in range(0, samples, size)]
        loaded = self.each(lambda part: pinned(load(part), self.device), parts)
        for part, batch in zip(parts, loaded, strict=True):
            yield part, moved(batch, self.device)
