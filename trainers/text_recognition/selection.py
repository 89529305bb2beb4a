"""Which rows of the training sources are trained on, and which are held out.

This looks at every label, so the outcome is cached.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from trainers.cache import cache_key
from trainers.engine.columns import append_numbers, map_numbers
from trainers.engine.context import Context
from trainers.engine.data_report import Source
from trainers.engine.trainer import Facts
from trainers.files import plain
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.facts import derive_facts
from trainers.text_recognition.history import CropHistory
from trainers.text_recognition.index import Index
from trainers.text_recognition.policy import Policy

#: Part of the cache key: raise it when the policy or the facts change.
CACHE_VERSION = 2
#: The settings that decide what is held out.
SPLIT_SETTINGS = "split_seed", "validation_share", "validation_limit", "usage_ratio"
#: All that the outcome depends on.
SETTINGS = {
    "network",
    "image_height",
    "image_width",
    "charset",
    "use_space_char",
    "unknown_characters",
    "max_length",
    *SPLIT_SETTINGS,
}


@dataclass(frozen=True)
class Selected:
    trained: np.ndarray
    held: np.ndarray
    #: For `Source.recall`.
    report: dict[str, Any]


@dataclass(frozen=True)
class Selection:
    facts: Facts
    #: The length of the longest target.
    longest: int
    sources: list[Selected]


@dataclass(frozen=True)
class Selector:
    config: TextRecognitionConfig
    context: Context
    training: list[Index]
    #: The validation and test sources, whose images must not be trained on.
    scored: list[Index]
    holds_out: bool
    dictionary: str | None
    #: Whether the job's weights were last trained on just these labels.
    same_labels: bool

    def select(self) -> Selection:
        context = self.context
        key = cache_key(
            "selection",
            CACHE_VERSION,
            self.config.model_dump(include=SETTINGS),
            [[each.key for each in group] for group in (self.training, self.scored)],
            (self.holds_out, self.dictionary, context.task.kind, self._inherited, self._past),
        )
        folder = context.cached(key, self._write)
        about = json.loads((folder / "about.json").read_text())
        sources = [
            Selected(map_numbers(folder / f"trained{at}"), map_numbers(folder / f"held{at}"), each)
            for at, each in enumerate(about["reports"])
        ]
        return Selection(about["facts"], about["longest"], sources)

    @cached_property
    def _inherited(self) -> Facts:
        """The facts of the job's weights. A resumed job has only what its checkpoint noted."""
        facts: Facts = self.context.weights.about["facts"] if self.context.weights else {}
        if resumed := self.context.resumed_facts:
            facts = resumed["inherited"]
        return {key: value for key, value in facts.items() if key != "inherited"}

    @property
    def _past(self) -> Facts:
        """An evaluation on the weights' own labels divides them as their job did."""
        weights = self.context.weights
        repeats = weights and self.context.task.kind != "train" and self.same_labels
        past: Facts = (
            weights.about["facts"]["inherited"] if weights and repeats else self._inherited
        )
        return past

    def _write(self, folder: Path) -> None:
        config = self.config
        used = [
            index.samples[: math.floor(round(config.usage_ratio * index.count, 6))]
            for index in self.training
        ]
        facts = self._inherited
        if self.context.task.kind == "train":
            facts = derive_facts(self._labels(used), config, self.dictionary, facts)
        history = CropHistory(self._past)
        held_rows = self._held(history, used)
        reserved = self._reserved(held_rows)
        policy, reports, longest = Policy(config, facts), [], 1
        trained_rows = []
        for at, (index, held) in enumerate(zip(self.training, held_rows, strict=True)):
            rows = np.delete(used[at], used[at].searchsorted(held))
            source = Source(index.name)
            if left := index.count - len(used[at]):
                source.skip("beyond config.usage_ratio", f"the last {left} of {index.name}", left)
            trained, length = self._trainable(index, rows, policy, source)
            trained = self._unreserved(index, trained, reserved, source)
            trained_rows.append((index, trained))
            append_numbers(folder / f"trained{at}", trained)
            append_numbers(folder / f"held{at}", held)
            reports.append(source.as_json())
            longest = max(longest, length)
        if self.context.task.kind == "train":
            facts |= history.facts(trained_rows, list(zip(self.training, held_rows, strict=True)))
        about = {"facts": facts, "longest": longest, "reports": reports}
        (folder / "about.json").write_text(json.dumps(about))

    def _labels(self, used: list[np.ndarray]) -> Iterator[list[str]]:
        for index, rows in zip(self.training, used, strict=True):
            for _, labels in index.labels.chunks(rows):
                self.context.advance()
                yield labels

    def _held(self, history: CropHistory, used: list[np.ndarray]) -> list[np.ndarray]:
        config, total = self.config, sum(map(len, used))
        return [
            history.hold_out(
                index, rows, config, math.ceil(config.validation_limit * len(rows) / total)
            )
            if self.holds_out and len(rows)
            else rows[:0]
            for index, rows in zip(self.training, used, strict=True)
        ]

    def _reserved(self, held: list[np.ndarray]) -> set[str]:
        """The images that are scored, unless the config names one source for both uses."""
        names: set[str] = set()
        for index in self.scored:
            if index.images and index not in self.training:
                names.update(map(plain, index.images))
        for index, rows in zip(self.training, held, strict=True):
            if index.images:
                names.update(plain(index.images[row]) for row in rows)
        return names

    def _trainable(
        self, index: Index, rows: np.ndarray, policy: Policy, source: Source
    ) -> tuple[np.ndarray, int]:
        """The rows whose labels pass, and the longest target among them."""
        passes, longest = np.ones(len(index.labels), bool), 1
        for chunk, labels in index.labels.chunks(rows):
            self.context.advance(chunk[0], len(passes))
            for row, label in zip(chunk, labels, strict=True):
                if objection := policy.objection(target := policy.target(label)):
                    example = f"{index.where(row)}: {label[:60]!r} {objection.particulars}"
                    source.skip(objection.reason, example)
                    passes[row] = False
                elif len(target) > longest:
                    longest = len(target)
        return rows[passes[rows]], longest

    def _unreserved(
        self, index: Index, rows: np.ndarray, reserved: set[str], source: Source
    ) -> np.ndarray:
        if not index.images or not reserved:
            return rows
        seen = []
        for chunk, names in index.images.chunks(rows):
            self.context.advance(chunk[0], len(index.images))
            seen += [row for row, name in zip(chunk, names, strict=True) if plain(name) in reserved]
        for row in seen:
            source.skip("also in the validation or test data", index.where(row))
        return np.setdiff1d(rows, seen, assume_unique=True)
