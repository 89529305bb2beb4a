"""What the engine lends a trainer outside the step: data, cache, progress and stopping."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch

from trainers.config import TrainerConfig
from trainers.engine import ranks
from trainers.engine.batches import Purpose, prefetch, seed_torch
from trainers.engine.checkpoints import Weights
from trainers.engine.data_report import DataReport
from trainers.engine.pretrained import download
from trainers.engine.threads import side_threads
from trainers.errors import DataError, Interrupted, JobError
from trainers.protocol import WEIGHTS_FILE, Notice, Progress, Report, Task
from trainers.references import HUB_NAME
from trainers.tensor_files import read_about

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

PROGRESS_SECONDS = 0.5

Send = Callable[[Report], None]
#: Asked between steps and between batches of every other phase, with the phase and the step.
ShouldStop = Callable[[str, int], bool]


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
        #: How many items this phase has spread so far, so that each gets noise of its own.
        self.spread_items = 0
        #: Whether all ranks are at the same work, and can spread it between them.
        self.sharing = False
        self._building = 0
        self._should_stop = should_stop
        self._reported_at = 0.0

    @property
    def dataset(self) -> Path:
        if self.task.dataset is None or not self.task.dataset.is_dir():
            raise DataError(f"the worker finds no dataset at {self.task.dataset}")
        return self.task.dataset

    @cached_property
    def config(self) -> TrainerConfig:
        return self.task.descriptor.config.model_validate(self.task.config)

    @property
    def from_scratch(self) -> bool:
        """Whether nothing that was trained before is loaded: no weights, and no checkpoint."""
        return not self.task.weights and not self.task.resume

    @cached_property
    def resumed_facts(self) -> dict[str, Any] | None:
        about = read_about(self.task.resume / WEIGHTS_FILE) if self.task.resume else None
        return about["facts"] if about else None

    @property
    def earlier_facts(self) -> dict[str, Any]:
        """Those of the checkpoint that the job goes on from, else of its weights, else none."""
        return self.resumed_facts or (self.weights.about["facts"] if self.weights else {})

    def referenced(self, key: str) -> Path | None:
        """The file or folder that a Reference of the config names.

        None if it is unset, not for this kind of job, or carried by its weights or checkpoint.
        """
        if key in self.task.references:
            return self.task.references[key]
        inherited = self.weights.about.get("config", {}) if self.weights else {}
        held = dict(self.config) if self.task.resume else inherited
        if key not in self.config.references(self.task.kind, held):
            return None
        name = getattr(self.config, key)
        if HUB_NAME.fullmatch(name):
            return self._downloaded(key, name)
        if not Path(name).exists():
            raise JobError("weights_gone", f"config.{key}: the worker finds no {name}")
        return Path(name)

    def _downloaded(self, key: str, name: str) -> Path:
        thread = side_threads(1, "download")
        self.callback(thread.shutdown, wait=False)
        downloading = thread.submit(download, name)
        while not wait([downloading], PROGRESS_SECONDS).done:
            self.advance()
        if error := downloading.exception():
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise JobError(
                "download_failed",
                f"config.{key}: cannot get {name} from Hugging Face ({cause}). Without internet, "
                f"upload its files with PUT /models/{{name}} and give that name as config.{key}",
            ) from error
        return downloading.result()

    def cached(self, key: str, build: Callable[[Path], None]) -> Path:
        """A folder that `build` fills once for all jobs on this machine."""
        self._building += 1  # One rank builds while the others wait for it.
        try:
            return self.enter_context(self.task.cache.entry(key, build, waiting=self.advance))
        finally:
            self._building -= 1

    def notice(self, message: str) -> None:
        log.info(message)
        self.send(Notice(message))

    def begin(self, phase: str) -> None:
        self.spread_items = 0
        self.publish(replace(self.progress, phase=phase, phase_done=None))

    def publish(self, progress: Progress) -> None:
        self.progress, self._reported_at = progress, time.monotonic()
        self.send(progress)

    def join_ranks(self) -> None:
        if self.task.group:
            threading.Thread(target=self._live_while_waiting, name="waiting", daemon=True).start()
            ranks.join(self.task.group, self.device)

    def _live_while_waiting(self) -> None:
        """Waiting for a slower rank is no stall, except in training, where all go in step."""
        while True:
            time.sleep(PROGRESS_SECONDS)
            waits = ranks.is_waiting() and self.progress.phase != "training"
            if waits and not self.stop_requested(self.progress.step):
                self.send(self.progress)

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

    def spread(
        self, work: Callable[[Any], R], items: Sequence[T], load: Callable[[T], Any] = lambda x: x
    ) -> list[R]:
        """`[work(load(item)) for item in items]`; in `evaluate`, each item on one rank only.

        `load` runs ahead in threads. An item's noise does not depend on the number of ranks.
        """
        self.advance()
        sharing = self.sharing and not self._building
        mine = range(ranks.rank(), len(items), ranks.count()) if sharing else range(len(items))
        results = {}
        for at, loaded in zip(mine, self.each(lambda at: load(items[at]), mine), strict=True):
            seed_torch(self.device, self.config.seed, Purpose.SPREAD, self.spread_items + at)
            results[at] = work(loaded)
        self.spread_items += len(items)
        seed_torch(self.device, self.config.seed, Purpose.EVALUATE, self.spread_items)
        if sharing:
            results = {at: each for part in ranks.collect(results) for at, each in part.items()}
        return [results[at] for at in range(len(items))]
