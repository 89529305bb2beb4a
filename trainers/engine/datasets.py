"""A whole trainer from an ordinary torch Dataset, a network and a loss."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset, default_collate

from trainers.config import Split, TrainerConfig
from trainers.engine import folders
from trainers.engine.batches import Batch, Draws, Keys, moved, shuffled
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.images import UNREADABLE
from trainers.engine.loaders import Loaders
from trainers.engine.nesting import flatten, unflatten
from trainers.engine.seeding import follow_torch, seed_all
from trainers.engine.splits import hold_out
from trainers.engine.trainer import ConfigT, Facts, Prepared, Scores, Trainer, Update
from trainers.errors import DataError, JobError
from trainers.files import IMAGE_SUFFIXES, unwrap, write_json_lines
from trainers.strict import suggest

R = TypeVar("R")
#: A split of the dataset, and whether it is opened for training.
View = tuple[Split, bool]
Losses = Tensor | Mapping[str, Tensor]

#: On a CPU, the step needs most of the job's cores.
CORES_PER_CPU_LOADER = 4
CLASSES_SHOWN = 5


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


class DatasetTrainer(Trainer[ConfigT, Samples]):
    """Define `dataset`, `__init__` and `compute_loss`. All else has a default."""

    #: What jobs call it. Only a class that sets this is offered.
    name: ClassVar[str]
    #: The validation scores that choose the best checkpoint; later ones break ties.
    best: ClassVar[Mapping[str, str]] = {"loss": "min"}
    #: "image" or "files": what `read` is given.
    predicts_from: ClassVar[str | None] = None

    @classmethod
    @abstractmethod
    def dataset(cls, config: ConfigT, path: Path, training: bool) -> Dataset[Any]:
        """One split as a map-style Dataset: the same samples either way, augmented if training."""

    @abstractmethod
    def compute_loss(self, batch: Any) -> Losses:
        """The loss, or a dict of it and other values to average. The batch is on the device."""

    @classmethod
    def splits(cls, config: ConfigT, folder: Path) -> Mapping[Split, Path]:
        return folders.find_splits(folder)

    @classmethod
    def describe(cls, config: ConfigT, dataset: Any) -> Facts:
        """What `__init__` needs to know of the training data, as JSON."""
        return {"classes": classes} if (classes := _classes_of(dataset)) else {}

    @classmethod
    def collate(cls, config: ConfigT, samples: list[Any]) -> Any:
        return default_collate(samples)

    @classmethod
    def fingerprint(cls, folder: Path, context: Context) -> dict[str, str]:
        """A resume is refused if this has changed."""
        return folders.fingerprint(folder, context)

    def train_step(self, batch: Any, update: Update) -> Losses:
        """Override it, with `optimizers`, to update several networks in turn."""
        losses = _named(self.compute_loss(batch))
        update("main", losses["loss"])
        return losses

    def read(self, file: Path) -> Any:
        """For predictions: one file as a sample. Runs in threads."""
        raise JobError("trainer_error", f"to predict, {self.name} must define `read` and `answer`")

    def answer(self, batch: Any) -> Iterable[Mapping[str, Any]]:
        """For predictions: a dict of JSON values for each sample that `read` gave."""
        raise JobError("trainer_error", f"to predict, {self.name} must define `answer`")

    def map_batches(self, work: Callable[[Any], R], split: Split, context: Context) -> list[R]:
        """In `evaluate`: `work` on each of a split's batches, shared between the devices."""
        source, indices = self.data.splits[split]

        def load(keys: Keys) -> Batch:
            return flatten(self.data.loaders.fetch((source, False), keys.tolist(), keys.tolist()))

        def run(batch: Batch) -> R:
            follow_torch()
            return work(unflatten(moved(batch, context.device)))

        return context.spread(run, self._batches(indices), load)

    def _batches(self, items: Any) -> Sequence[Any]:
        size = self.config.inference_batch
        return [items[at : at + size] for at in range(0, len(items), size)]

    @classmethod
    def prepare(cls, config: ConfigT, context: Context) -> Prepared[Samples]:
        loaders = loaders_of(cls, context)
        contents: Contents = loaders.opened(context.advance)
        fingerprint = cls.fingerprint(unwrap(context.dataset), context)
        weights = context.weights if context.task.kind == "evaluate" else None
        facts = weights.about["facts"] if weights else context.resumed_facts or contents.facts
        splits = {split: (split, np.arange(size)) for split, size in contents.sizes.items()}
        for split, size in contents.sizes.items():
            context.report.source(split).use(size)
        known = facts.get("classes") if weights else contents.classes["train"]
        _require_same_classes(contents.classes, known)
        other_data = weights and weights.about.get("fingerprint") != fingerprint
        if other_data and list(splits) == ["train"] and config.split in (None, "test"):
            context.notice("this is not the weights' own dataset and has no splits: all is scored")
            splits = {"test": splits["train"]}
        elif "train" in splits and "validation" not in splits:
            kept, held = hold_out(contents.sizes["train"], config)
            splits["train"] = "train", kept
            splits |= {"validation": ("train", held)} if len(held) else {}
        context.report.splits = {split: len(indices) for split, (_, indices) in splits.items()}
        return Prepared(Samples(loaders, splits), facts, frozenset(splits), fingerprint)

    def loader_threads(self) -> int | None:
        return self.data.loaders.slots if self.config.loader_workers != 0 else 0

    def plan(self, epoch: int, rng: np.random.Generator) -> Sequence[Keys] | np.ndarray:
        _, indices = self.data.splits["train"]
        batches: np.ndarray = indices[shuffled(len(indices), self.config.batch_size, rng)]
        return batches

    def load(self, keys: Keys, draws: Draws) -> Batch:
        return flatten(self.data.loaders.fetch(("train", True), keys.tolist(), seeds_of(draws)))

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        follow_torch()
        return _named(self.train_step(unflatten(batch), update))

    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        def means(batch: Any) -> dict[str, float]:
            return {name: float(value) for name, value in _named(self.compute_loss(batch)).items()}

        found = self.map_batches(means, split, context)
        if unknown := [name for name in self.best if name not in found[0]]:
            problem = f"`best` names {unknown[0]!r}, which compute_loss does not return"
            raise JobError("trainer_error", f"{problem}; {suggest(unknown[0], list(found[0]))}")
        sizes = list(map(len, self._batches(self.data.splits[split][1])))
        scores = {n: float(np.average([x[n] for x in found], weights=sizes)) for n in found[0]}
        return {**scores, "samples": sum(sizes)}

    def predict(self, context: Context, folder: Path) -> Scores:
        names, source = folders.list_files(context.dataset), context.report.source("files")
        if self.predicts_from == "image":
            names = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]

        def read(name: str) -> Any:
            try:
                return self.read(context.dataset / name)
            except UNREADABLE as error:
                return error

        def rows(read: dict[str, Any]) -> list[dict[str, Any]]:
            for name in [name for name, sample in read.items() if isinstance(sample, Exception)]:
                source.skip("unreadable", f"{name}: {read.pop(name)}")
            if not read:
                return []
            batch = moved(flatten(self.collate(self.config, list(read.values()))), context.device)
            answers = zip(read, self.answer(unflatten(batch)), strict=True)
            return [{"file": name} | _as_json(row) for name, row in answers]

        found = context.spread(rows, self._batches(names), lambda part: {n: read(n) for n in part})
        source.use(write_json_lines(folder / "predictions.jsonl", (r for x in found for r in x)))
        return {"predictions": source.used, "skipped": len(names) - source.used}

    def load_weights(self, weights: Weights) -> list[str]:
        """On data with other facts, such as more classes, what no longer fits starts anew."""
        if weights.about["facts"] == self.facts:
            return super().load_weights(weights)
        ours, theirs = self.saved_tensors(), weights.tensors
        anew = {k: v for k, v in ours.items() if k in theirs and theirs[k].shape != v.shape}
        super().load_weights(replace(weights, tensors=theirs | anew))
        return [f"the data needs other shapes, so {', '.join(anew)} start anew"] if anew else []


def _named(losses: Losses) -> dict[str, Tensor]:
    """A value may be one for each sample, and true or false."""
    named = {"loss": losses} if isinstance(losses, Tensor) else losses
    if not isinstance(named, Mapping) or "loss" not in named:
        raise JobError("trainer_error", 'return the loss as a tensor, or a dict that has "loss"')
    beside = named["loss"].device
    return {k: torch.as_tensor(v, device=beside).float().mean() for k, v in named.items()}


def _as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """With tensors and arrays as numbers and lists."""

    def listed(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise TypeError(f"facts and answers must be JSON, which no {type(value).__name__} is")
        return value.tolist()

    return dict(json.loads(json.dumps(values, default=listed)))


def _classes_of(dataset: Any) -> list[str]:
    """Where torchvision's datasets keep them."""
    classes = getattr(dataset, "classes", None)
    return list(map(str, classes)) if isinstance(classes, list | tuple) else []


def _require_same_classes(classes: dict[Split, list[str]], known: object) -> None:
    """A folder numbers its classes by itself, so one that lacks a class has wrong labels."""
    for split, found in classes.items():
        if isinstance(known, list) and known and found and found != list(map(str, known)):
            odd = (
                ", ".join(sorted(set(found) ^ set(map(str, known)))[:CLASSES_SHOWN])
                or "their order"
            )
            raise DataError(
                f"the classes of the {split} data differ from the model's in {odd}; "
                "every split needs the same classes, or its labels would mean others"
            )


def open_views(
    trainer: type[DatasetTrainer[Any]], config: TrainerConfig, folder: Path, training: bool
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
            raise
    return samples


def _open(
    trainer: type[DatasetTrainer[Any]], config: TrainerConfig, folder: Path, training: bool
) -> tuple[Callable[..., Any], Contents]:
    views = open_views(trainer, config, folder, training)

    def make_batch(view: View, indices: list[int], seeds: list[int]) -> Any:
        return trainer.collate(config, read_samples(views[view], indices, seeds))

    plain = views.get(("train", False), views.get(("train", True)))
    facts = trainer.describe(config, plain) if training else {}
    return make_batch, Contents(
        sizes={split: len(dataset) for (split, _), dataset in views.items()},
        classes={split: _classes_of(dataset) for (split, _), dataset in views.items()},
        facts=_as_json(facts),  # As a checkpoint would give them back.
    )


@cache
def loaders_of(trainer: type[DatasetTrainer[Any]], context: Context) -> Loaders:
    task, count = context.task, context.config.loader_workers
    on_gpu = task.device == "cuda"
    if count is None:
        count = task.threads if on_gpu else task.threads // CORES_PER_CPU_LOADER
    opener = partial(_open, trainer, context.config, context.dataset, task.kind == "train")
    loaders = Loaders(opener, max(1, count), pin=on_gpu)
    context.callback(loaders.close)
    return loaders
