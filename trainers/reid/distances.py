"""Distances from queries to a gallery, a chunk of queries at a time.

Cosine and KISSME distances are squared Euclidean ones between transformed features.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

#: The most elements of any temporary matrix. Fewer would starve the matrix product of rows.
CHUNK_ELEMENTS = 2**25
KISSME_RIDGE = 1e-6


class Distances(Protocol):
    def __call__(self, queries: slice) -> Tensor:
        """(queries, gallery), none below 0."""


def chunks(rows: int, elements_per_row: int) -> list[slice]:
    size = max(1, CHUNK_ELEMENTS // elements_per_row)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


class SquaredEuclidean:
    def __init__(self, query: Tensor, gallery: Tensor) -> None:
        self._query, self._gallery = query, gallery
        self._query_squares: Tensor = torch.linalg.vector_norm(query, dim=1).square()
        self._gallery_squares: Tensor = torch.linalg.vector_norm(gallery, dim=1).square()

    def __call__(self, queries: slice) -> Tensor:
        squares = self._query_squares[queries, None] + self._gallery_squares
        # In place, which autocast leaves at full precision.
        with _without_tf32():
            return squares.addmm_(self._query[queries], self._gallery.T, alpha=-2).clamp_(min=0)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Its ten bits would reorder near neighbours, whose distance is a small difference."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def sort_keys(distances: Tensor) -> Tensor:
    """Distinct integers that order each row by distance, and ties by column."""
    # The bits of floats that are not negative compare as the floats do.
    bits = distances.float().view(torch.int32)
    columns = torch.arange(distances.shape[1], device=distances.device)
    return bits.long().bitwise_left_shift_(32).bitwise_or_(columns)


def nearest(distances: Tensor, count: int) -> Tensor:
    """The columns of each row's smallest distances, in order."""
    return sort_keys(distances).topk(min(count, distances.shape[1]), largest=False).indices


def for_cosine(features: Tensor) -> Tensor:
    """Features whose squared Euclidean distance is 1 − cosine."""
    return functional.normalize(features).div_(math.sqrt(2))


def kissme_matrix(features: Tensor, labels: Tensor, ridge: float = KISSME_RIDGE) -> Tensor:
    """Köstinger et al. 2012, over all pairs, in float64. It may have negative eigenvalues.

    Among any n points, the sum of δδᵀ over pairs is n times their scatter, so no pair is listed.
    """
    count, size = features.shape
    _, labels, members = labels.unique(return_inverse=True, return_counts=True)
    parts = chunks(count, size)
    sums = features.new_zeros(len(members), size, dtype=torch.float64)
    for part in parts:
        sums.index_add_(0, labels[part], features[part].double())
    means, mean = sums / members[:, None], sums.sum(0) / count

    matching, every = sums.new_zeros(2, size, size)
    for part in parts:
        within, overall = features[part] - means[labels[part]], features[part] - mean
        matching += (within.T * members[labels[part]]) @ within
        every += count * overall.T @ overall

    def inverse_mean(total: Tensor, pairs: Tensor) -> Tensor:
        covariance = total / pairs
        # The floor serves features that have collapsed to a point.
        covariance.diagonal().add_(ridge * covariance.diagonal().mean().clamp(min=1e-30))
        inverse: Tensor = torch.linalg.inv(covariance)
        return inverse

    matching_pairs = (members * (members - 1) // 2).sum()
    other_pairs = count * (count - 1) // 2 - matching_pairs
    return inverse_mean(matching, matching_pairs) - inverse_mean(every - matching, other_pairs)


def positive_root(matrix: Tensor) -> Tensor:
    """L such that LLᵀ is the symmetric matrix with its negative eigenvalues set to 0."""
    values, vectors = torch.linalg.eigh(matrix)
    root: Tensor = vectors * values.clamp(min=0).sqrt()
    return root


class Kissme:
    """Turns features into ones whose squared Euclidean distance is KISSME's."""

    def __init__(self, features: Tensor, labels: Tensor, ridge: float = KISSME_RIDGE) -> None:
        self._root = positive_root(kissme_matrix(features, labels, ridge))
        # A shift changes no distance, but far from the origin float32 would lose them.
        self._mean = features.mean(0).double()

    def __call__(self, features: Tensor) -> Tensor:
        parts = (features[part] - self._mean for part in chunks(*features.shape))
        return torch.cat([(part @ self._root).to(features.dtype) for part in parts])
