"""Validation data for a dataset that brings none."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from trainers.config import TrainerConfig
from trainers.engine.context import Context
from trainers.engine.trainer import Facts

TRAINED_ON, HELD_OUT = "trained_on", "held_out"


def hold_out(
    items: int, config: TrainerConfig, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The indices to train on and to validate on, each in order. Training keeps at least one."""
    held = min(items - 1, math.ceil(round(items * config.validation_share, 6)), most or items)
    order = np.random.default_rng(config.split_seed).permutation(items)
    return np.sort(order[held:]), np.sort(order[:held])


class History:
    """What a job's weights have been trained on, in all the jobs that led to them.

    A sample is known by its *mark*, a short digest that is the same in a copy of the dataset.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._facts = context, context.earlier_facts
        self.trained = set(self._facts.get(TRAINED_ON, "").split())
        self._held: list[str] = []

    def hold_out(self, groups: Mapping[str, list[str]], most: int | None = None) -> set[str]:
        """The names of the groups of marks to validate on: as far as possible, unseen ones."""
        context, earlier = self._context, set(self._facts.get(HELD_OUT, []))

        def share_of(names: list[str]) -> list[str]:
            return [names[at] for at in hold_out(len(names), context.config, most)[1]]

        unseen = [name for name, marks in groups.items() if self.trained.isdisjoint(marks)]
        if context.task.resume:
            self._held = self._facts.get(HELD_OUT) or share_of(list(groups))
        elif context.task.kind != "train":
            self._held = unseen if len(unseen) < len(groups) else share_of(unseen)
        elif context.config.validation_share:
            # Most of what is new must be trained on, so what was held out before comes first.
            again = [name for name in unseen if name in earlier]
            new = [name for name in unseen if name not in earlier]
            self._held = (again + share_of(new))[:most] or share_of(list(groups))
        if self._held and context.weights and TRAINED_ON not in self._facts:
            context.notice(
                "the weights do not say what they were trained on, so the held-out data is new "
                "to them only if the dataset, validation_share and split_seed are as they were"
            )
        return set(self._held)

    def warn(self, split: str, marks: list[str]) -> None:
        """Of scored samples that are not new to the weights."""
        if split != "train" and (seen := sum(mark in self.trained for mark in marks)):
            self._context.notice(
                f"the weights were trained on {seen} of the {len(marks)} {split} samples, "
                f"so the {split} scores flatter them"
            )

    def facts(self, training: Iterable[str]) -> Facts:
        return {TRAINED_ON: " ".join(sorted(self.trained.union(training))), HELD_OUT: self._held}
