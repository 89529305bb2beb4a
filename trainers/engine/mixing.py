"""Batches in which every source has a fixed share."""

from collections.abc import Sequence
from functools import lru_cache
from typing import overload

import numpy as np

from trainers.engine.batches import Keys, Purpose


def batch_counts(ratios: Sequence[float], batch_size: int) -> list[int]:
    """How many samples each source gives to a batch. Their sum may differ from `batch_size`."""
    return [max(1, round(batch_size * ratio)) for ratio in ratios]


class Mixture:
    """Each source is shuffled, used up and shuffled again on its own, across epochs.

    Keys number the samples of all sources in a row. Where a source stands follows from the step,
    so a checkpoint has nothing to save.
    """

    def __init__(self, sizes: Sequence[int], counts: Sequence[int], seed: int) -> None:
        self._sizes, self._counts, self._seed = sizes, counts, seed
        self._starts = np.cumsum([0, *sizes])
        self.steps_per_epoch = max(1, sum(sizes) // sum(counts))
        # Sources take turns, so that each part of an accumulated batch is mixed as the whole is.
        turns = np.concatenate([(np.arange(count) + 0.5) / count for count in counts])
        self._interleaved = np.argsort(turns, kind="stable")
        self._orders = [lru_cache(1)(self._shuffle) for _ in sizes]

    def _shuffle(self, source: int, lap: int) -> np.ndarray:
        rng = np.random.default_rng((self._seed, Purpose.PLAN, lap, 1 + source))
        return rng.permutation(self._sizes[source])

    def batch(self, steps_done: int) -> Keys:
        keys = []
        for source, (size, count) in enumerate(zip(self._sizes, self._counts, strict=True)):
            laps, places = np.divmod(steps_done * count + np.arange(count), size)
            for lap in range(laps[0], laps[-1] + 1):
                keys.append(
                    self._starts[source] + self._orders[source](source, lap)[places[laps == lap]]
                )
        return np.concatenate(keys)[self._interleaved]

    def plan(self, epoch: int) -> Sequence[Keys]:
        """What `Trainer.plan` returns. Batches are worked out when they are asked for."""
        return _Epoch(self, range(epoch * self.steps_per_epoch, (epoch + 1) * self.steps_per_epoch))


class _Epoch(Sequence[Keys]):
    def __init__(self, mixture: Mixture, steps: range) -> None:
        self._mixture, self._steps = mixture, steps

    def __len__(self) -> int:
        return len(self._steps)

    @overload
    def __getitem__(self, at: int) -> Keys: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Keys]: ...
    def __getitem__(self, at: int | slice) -> Keys | Sequence[Keys]:
        if isinstance(at, slice):
            return _Epoch(self._mixture, self._steps[at])
        return self._mixture.batch(self._steps[at])
