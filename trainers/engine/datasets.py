"""A whole trainer from an ordinary torch Dataset, a network and a loss."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from trainers.config import Split
from trainers.engine import folders, own_code
from trainers.engine.batches import Batch, Draws, Keys, moved, shuffled
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.freezing import warning_of_frozen
from trainers.engine.graphs import GRAPHING
from trainers.engine.images import UNREADABLE
from trainers.engine.nesting import flatten, unflatten
from trainers.engine.samples import Contents, Samples, as_json, classes_of, loaders_of
from trainers.engine.seeding import follow_torch
from trainers.engine.splits import hold_out
from trainers.engine.trainer import ConfigT, Facts, Prepared, Scores, Trainer, Update
from trainers.engine.unreadable import Tally, is_disks_fault
from trainers.errors import DataError, JobError
from trainers.files import IMAGE_SUFFIXES, unwrap, write_json_lines
from trainers.strict import suggest

R = TypeVar("R")
Losses = Tensor | Mapping[str, Tensor]

CLASSES_SHOWN = 5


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
        return {"classes": classes} if (classes := classes_of(dataset)) else {}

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
        update(_sole_optimizer(self), losses["loss"])
        return losses

    def read(self, file: Path) -> Any:
        """For predictions: one file as a sample. Runs in threads."""
        raise JobError("trainer_error", f"to predict, {self.name} must define `read` and `answer`")

    def answer(self, batch: Any) -> Iterable[Mapping[str, Any]]:
        """For predictions: a dict of JSON values for each sample that `read` gave."""
        raise JobError("trainer_error", f"to predict, {self.name} must define `answer`")

    def map_batches(self, work: Callable[[Any], R], split: Split, context: Context) -> list[R]:
        """In `evaluate`: `work` on each of a split's batches, shared between the devices."""
        return [result for _, result in self._map_counting(work, split, context)]

    def _map_counting(
        self, work: Callable[[Any], R], split: Split, context: Context
    ) -> list[tuple[int, R]]:
        """With each batch's size, which its unreadable samples lessen."""

        def run(loaded: tuple[int, Batch]) -> tuple[int, R] | None:
            size, batch = loaded
            follow_torch()
            return (size, work(unflatten(moved(batch, context.device)))) if size else None

        batches = self._batches(self.data.splits[split][1])
        found = context.spread(run, batches, partial(self.data.to_score, split))
        if not any(found):
            raise DataError(f"no {split} sample can be read; the job's log says why")
        return list(filter(None, found))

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
            context.notice(
                "this is not the weights' own dataset, or it has changed, and it has no splits: "
                "all is scored, so any samples that they were trained on flatter them"
            )
            splits = {"test": splits["train"]}
        elif "train" in splits and "validation" not in splits:
            kept, held = hold_out(contents.sizes["train"], config)
            splits["train"] = "train", kept
            splits |= {"validation": ("train", held)} if len(held) else {}
        context.report.splits = {split: len(indices) for split, (_, indices) in splits.items()}
        samples = Samples(loaders, splits, Tally(contents.sizes, context))
        return Prepared(samples, facts, frozenset(splits), fingerprint)

    def loader_threads(self) -> int | None:
        return self.data.loaders.slots if self.config.loader_workers != 0 else 0

    def plan(self, epoch: int, rng: np.random.Generator) -> Sequence[Keys] | np.ndarray:
        _, indices = self.data.splits["train"]
        batches: np.ndarray = indices[shuffled(len(indices), self.config.batch_size, rng)]
        return batches

    def load(self, keys: Keys, draws: Draws) -> Batch:
        return self.data.to_train(keys, draws)

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        follow_torch()
        with warning_of_frozen(batch) if GRAPHING.get() else nullcontext():
            return _named(self.train_step(unflatten(batch), update))

    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        def means(batch: Any) -> dict[str, float]:
            return {name: float(value) for name, value in _named(self.compute_loss(batch)).items()}

        sizes, found = zip(*self._map_counting(means, split, context), strict=True)
        if unknown := [name for name in self.best if name not in found[0]]:
            problem = f"`best` names {unknown[0]!r}, which compute_loss does not return"
            raise JobError("trainer_error", f"{problem}; {suggest(unknown[0], list(found[0]))}")
        scores = {n: float(np.average([x[n] for x in found], weights=sizes)) for n in found[0]}
        if unreadable := len(self.data.splits[split][1]) - sum(sizes):
            scores["unreadable"] = unreadable
        return {**scores, "samples": sum(sizes)}

    def predict(self, context: Context, folder: Path) -> Scores:
        names, source = folders.list_files(context.dataset), context.report.source("files")
        if self.predicts_from == "image":
            names = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]

        def read(name: str) -> Any:
            try:
                return self.read(context.dataset / name)
            except UNREADABLE as error:
                if is_disks_fault(error):
                    raise
                return error

        def rows(read: dict[str, Any]) -> list[dict[str, Any]]:
            for name in [name for name, sample in read.items() if isinstance(sample, Exception)]:
                source.skip("unreadable", f"{name}: {own_code.explain(read.pop(name))}")
            if not read:
                return []
            batch = moved(flatten(self.collate(self.config, list(read.values()))), context.device)
            answers = zip(read, self.answer(unflatten(batch)), strict=True)
            return [{"file": name} | as_json(row) for name, row in answers]

        found = context.spread(rows, self._batches(names), lambda part: {n: read(n) for n in part})
        source.use(write_json_lines(folder / "predictions.jsonl", (r for x in found for r in x)))
        for notice in context.report.notices():
            context.notice(notice)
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


@cache
def _sole_optimizer(trainer: DatasetTrainer[Any]) -> str:
    name, *others = trainer.optimizers()
    if others:
        fix = "define `train_step` to update each, or give one optimizer several `Group`s"
        raise JobError("trainer_error", f"`optimizers` gives {', '.join([name, *others])}; {fix}")
    return name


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
