"""A sparse matrix whose rows can be listed, which torch's own layouts do not offer."""

from typing import NamedTuple

import torch
from torch import Tensor


class Entries(NamedTuple):
    rows: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def joined(cls, parts: list["Entries"]) -> "Entries":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def summed(self, width: int) -> "Entries":
        """With one entry for each place."""
        places, at = (self.rows * width + self.columns).unique(return_inverse=True)
        values = self.values.new_zeros(len(places)).index_add_(0, at, self.values)
        return Entries(places // width, places % width, values)


class SparseRows:
    def __init__(self, entries: Entries, height: int) -> None:
        order = entries.rows.argsort(stable=True)
        self._columns, self._values = entries.columns[order], entries.values[order]
        self._lengths = entries.rows.bincount(minlength=height)
        self._starts = self._lengths.cumsum(0) - self._lengths
        self.longest = int(self._lengths.max())

    def take(self, rows: Tensor) -> Entries:
        """The matrix made of these rows, in this order."""
        lengths = self._lengths[rows]
        owners = torch.repeat_interleave(lengths)
        shifts = self._starts[rows] - (lengths.cumsum(0) - lengths)
        at = torch.arange(len(owners), device=rows.device) + shifts[owners]
        return Entries(owners, self._columns[at], self._values[at])
