"""Means over a logging window, summed on the device so that a step never waits for it."""

import math
from typing import Any

import torch
from torch import Tensor

from trainers.engine import ranks
from trainers.errors import Diverged, JobError


class Window:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._names: list[str] = []
        self._sums = torch.zeros(0)
        self.steps = 0

    def add(self, values: dict[str, Tensor], share: float) -> None:
        """Add what `step` returned for a part that is `share` of the batch."""
        if not self._names:
            self._names = list(values)
            self._sums = torch.zeros(len(values), device=self._device)
        if "loss" not in values or len(values) != len(self._names):
            raise JobError(
                "trainer_error",
                f"step must return the same names each time, loss among them, not {list(values)}",
            )
        self._sums.add_(torch.stack([values[n].detach().float() for n in self._names]), alpha=share)

    def totals(self, step: int) -> dict[str, float]:
        """Waits for the device. A value that was not finite in any step stays so in the sum."""
        by_name = zip(*ranks.collect(self._sums.tolist()), strict=True)
        totals = {n: float(sum(sums)) for n, sums in zip(self._names, by_name, strict=True)}
        for name, total in totals.items():
            if not math.isfinite(total):
                raise Diverged(f"train/{name}", step)
        return totals

    def close(self, step: int) -> dict[str, float]:
        means = {f"train/{name}": total / self.steps for name, total in self.totals(step).items()}
        self._sums.zero_()
        self.steps = 0
        return means

    def state(self, step: int) -> dict[str, Any]:
        by_rank = ranks.collect(self._sums.tolist())
        return {"steps": self.steps, "totals": self.totals(step), "by_rank": by_rank}

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self._names = state["steps"], list(state["totals"])
        sums = [total * (ranks.rank() == 0) for total in state["totals"].values()]
        if len(state.get("by_rank", [])) == ranks.count():
            sums = state["by_rank"][ranks.rank()]  # Or the order of the additions would change.
        self._sums = torch.tensor(sums, device=self._device)
