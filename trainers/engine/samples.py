"""A DatasetTrainer's data: opened and read in loader processes, and fetched by its job."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch.utils.data import IterableDataset

from trainers.config import Split, TrainerConfig
from trainers.engine import own_code
from trainers.engine.batches import Batch, Draws, Keys
from trainers.engine.context import Context
from trainers.engine.loaders import Loaders
from trainers.engine.nesting import flatten
from trainers.engine.seeding import seed_all
from trainers.engine.trainer import Facts
from trainers.engine.unreadable import Tally, Unreadable, is_files_fault
from trainers.errors import DataError, JobError
from trainers.files import unwrap

#: A split of the dataset, and whether it is opened for training.
View = tuple[Split, bool]

#: On a CPU, the step needs most of the job's cores.
CORES_PER_CPU_LOADER = 4
#: How often an unreadable training sample is replaced by another before the job gives up.
REPLACEMENTS = 100


class Reader(Protocol):
    """The class methods of a DatasetTrainer that run in the loaders."""

    def splits(self, config: Any, folder: Path) -> Mapping[Split, Path]: ...
    def dataset(self, config: Any, path: Path, training: bool) -> Any: ...
    def describe(self, config: Any, dataset: Any) -> Facts: ...
    def collate(self, config: Any, samples: list[Any]) -> Any: ...


@dataclass(frozen=True)
class Contents:
    """What the job knows of the datasets, which live in its loaders."""

    sizes: dict[Split, int]
    classes: dict[Split, list[str]]
    facts: Facts


@dataclass(frozen=True)
class Samples:
    loaders: Loaders
    #: For each split of the job: the dataset's split that it is drawn from, and the indices.
    splits: dict[Split, tuple[Split, np.ndarray]]
    unreadable: Tally

    def to_train(self, keys: Keys, draws: Draws) -> Batch:
        """For an unreadable sample, its seed chooses another, and never one that is held out."""
        indices, seeds, pool = keys.tolist(), seeds_of(draws), self.splits["train"][1]
        for turn in range(REPLACEMENTS):
            collated, bad = self._fetch(("train", True), indices, seeds)
            if not bad:
                return flatten(collated)
            for at in bad:
                indices[at] = int(np.random.default_rng((seeds[at], turn)).choice(pool))
        raise DataError(f"no training sample can be read: {bad.popitem()[1]}")

    def to_score(self, split: Split, keys: Keys) -> tuple[int, Batch]:
        """How many of the samples are readable, and their batch."""
        indices = keys.tolist()
        while indices:
            collated, bad = self._fetch((self.splits[split][0], False), indices, indices)
            if not bad:
                return len(indices), flatten(collated)
            indices = [index for at, index in enumerate(indices) if at not in bad]
        return 0, {}

    def _fetch(
        self, view: View, indices: list[int], seeds: list[int]
    ) -> tuple[Any, dict[int, str]]:
        """The batch; or else why some samples are unreadable, by their place."""
        collated, bad = self.loaders.fetch(view, indices, seeds)
        for at, why in bad.items():
            self.unreadable.add(view[0], indices[at], why)
        return collated, bad


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """With tensors and arrays as numbers and lists."""

    def listed(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise TypeError(f"facts and answers must be JSON, which no {type(value).__name__} is")
        return value.tolist()

    return dict(json.loads(json.dumps(values, default=listed)))


def classes_of(dataset: Any) -> list[str]:
    """Where torchvision's datasets keep them."""
    classes = getattr(dataset, "classes", None)
    return list(map(str, classes)) if isinstance(classes, list | tuple) else []


def open_views(
    trainer: Reader, config: TrainerConfig, folder: Path, training: bool
) -> dict[View, Any]:
    paths = trainer.splits(config, unwrap(folder))
    if training and "train" not in paths:
        raise DataError(f"the dataset has no training data, only {' and '.join(paths)}")
    views: list[View] = [("train", True)] if training else []
    views += [(split, False) for split in paths]
    if training and ("validation" in paths or not config.validation_share):
        views.remove(("train", False))
    opened: dict[View, Any] = {}
    for split, augmented in views:
        seed_all(config.split_seed)
        dataset = trainer.dataset(config, paths[split], augmented)
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            problem = "`dataset` must return a map-style Dataset, with __len__ and __getitem__"
            raise JobError("trainer_error", problem)
        opened[split, augmented] = dataset
    if len({len(dataset) for (split, _), dataset in opened.items() if split == "train"}) > 1:
        raise JobError("trainer_error", "`dataset` must give the same samples, training or not")
    return opened


def seeds_of(draws: Draws) -> list[int]:
    high, low = (draws.uniform(2) * 2**16).astype(np.int64).T
    seeds: list[int] = (high << 16 | low).tolist()
    return seeds


def read_samples(dataset: Any, indices: list[int], seeds: list[int]) -> list[Any]:
    """Seeded anew for each, so that a sample is the same in any process and any part of a batch."""
    samples = []
    for index, seed in zip(indices, seeds, strict=True):
        seed_all(seed)
        try:
            samples.append(dataset[index])
        except Exception as error:
            error.add_note(f"reading sample {index}")
            if not is_files_fault(error):
                raise
            samples.append(Unreadable(own_code.explain(error).removeprefix("Unreadable: ")))
    return samples


def _open(
    trainer: Reader, config: TrainerConfig, folder: Path, training: bool
) -> tuple[Callable[..., Any], Contents]:
    views = open_views(trainer, config, folder, training)

    def make_batch(view: View, indices: list[int], seeds: list[int]) -> Any:
        samples = read_samples(views[view], indices, seeds)
        bad = {at: str(each) for at, each in enumerate(samples) if isinstance(each, Unreadable)}
        return None if bad else trainer.collate(config, samples), bad

    plain = views.get(("train", False), views.get(("train", True)))
    facts = trainer.describe(config, plain) if training else {}
    return make_batch, Contents(
        sizes={split: len(dataset) for (split, _), dataset in views.items()},
        classes={split: classes_of(dataset) for (split, _), dataset in views.items()},
        facts=as_json(facts),  # As a checkpoint would give them back.
    )


@cache
def loaders_of(trainer: Reader, context: Context) -> Loaders:
    task, count = context.task, context.config.loader_workers
    on_gpu = task.device == "cuda"
    if count is None:
        count = task.threads if on_gpu else task.threads // CORES_PER_CPU_LOADER
    opener = partial(_open, trainer, context.config, context.dataset, task.kind == "train")
    loaders = Loaders(opener, max(1, count), pin=on_gpu)
    context.callback(loaders.close)
    return loaders
