"""Average precision and CMC curves, from a chunk of distances at a time.

All measures follow from how many wrong images precede each right one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainers.reid.distances import sort_keys

CMC_RANKS = 50
CUHK03_DRAWS = 10
#: The sort key of an image that is out of the ranking.
LAST = torch.iinfo(torch.int64).max


class Labels(NamedTuple):
    """Both are (images,) of numbers from 0 up."""

    identities: Tensor
    cameras: Tensor


@dataclass(frozen=True)
class Verdicts:
    """A row for each query. Those of queries without a match mean nothing."""

    #: The rank of the first match, from 1; 0 for a query without one.
    first_match: np.ndarray
    ap: np.ndarray
    ap_trapezoid: np.ndarray
    #: (queries, CMC_RANKS) for each protocol.
    cmc: dict[str, np.ndarray]

    @classmethod
    def joined(cls, parts: list["Verdicts"]) -> "Verdicts":
        return cls(
            np.concatenate([part.first_match for part in parts]),
            np.concatenate([part.ap for part in parts]),
            np.concatenate([part.ap_trapezoid for part in parts]),
            {name: np.concatenate([part.cmc[name] for part in parts]) for name in parts[0].cmc},
        )

    def curves(self) -> dict[str, list[float]]:
        scored = self.first_match > 0
        return {name: rows[scored].mean(0).tolist() for name, rows in self.cmc.items()}

    def scores(self) -> dict[str, float]:
        scored, curves = self.first_match > 0, self.curves()
        prefixes = {"market1501": "", "allshots": "allshots_", "cuhk03": "cuhk03_"}
        return {
            "mAP": float(self.ap[scored].mean()),
            "mAP_trapezoid": float(self.ap_trapezoid[scored].mean()),
            **{
                f"{prefix}rank{rank}": curves[protocol][rank - 1]
                for protocol, prefix in prefixes.items()
                for rank in (1, 5, 10)
            },
            "queries": int(scored.sum()),
            "skipped_queries": int((~scored).sum()),
        }


class Judge:
    """Scores rankings of one gallery. Images of a query's identity and camera do not count."""

    def __init__(self, query: Labels, gallery: Labels, draws: int = CUHK03_DRAWS) -> None:
        self._query, self._gallery = query, gallery
        self._ranks = torch.arange(1, CMC_RANKS + 1, device=query.identities.device)
        identities, self._by_identity = gallery.identities.sort(stable=True)
        self._starts = torch.searchsorted(identities, query.identities)
        self._counts = torch.searchsorted(identities, query.identities, right=True) - self._starts
        # Where each query's identity stands in a draw, if it is in the gallery at all.
        present = identities.unique_consecutive()
        self._slots = torch.searchsorted(present, query.identities).clamp(max=len(present) - 1)
        rng = np.random.default_rng(0)
        self._draws = [_draw(gallery, rng) for _ in range(draws)]

    def __call__(self, queries: slice, distances: Tensor) -> Verdicts:
        """distances: (queries, gallery). Ties go by the gallery's order."""
        keys = sort_keys(distances)
        single_shot = self._single_shot(queries, keys)
        wrong_ahead, is_match = self._wrong_ahead(queries, keys)

        def mean(values: Tensor) -> Tensor:
            return (values.double() * is_match).sum(1) / is_match.sum(1).clamp(min=1)

        found = torch.arange(1, is_match.shape[1] + 1, device=keys.device).double()
        ranks = found + wrong_ahead
        precision = found / ranks
        precision_before = ((found - 1) / (ranks - 1)).where(ranks > 1, 1)
        cmc = {
            "market1501": ranks[:, :1] <= self._ranks,
            "allshots": torch.stack([mean(wrong_ahead < rank) for rank in self._ranks], dim=1),
            "cuhk03": single_shot,
        }
        return Verdicts(
            (ranks[:, 0] * is_match[:, 0]).long().numpy(force=True),
            mean(precision).numpy(force=True),
            mean((precision + precision_before) / 2).numpy(force=True),
            {protocol: rows.numpy(force=True) for protocol, rows in cmc.items()},
        )

    def _wrong_ahead(self, queries: slice, keys: Tensor) -> tuple[Tensor, Tensor]:
        """For each query's matches in order, how many wrong images come first. Spoils `keys`.

        Both results are (queries, most matches); the second says which places hold a match.
        """
        starts, counts = self._starts[queries, None], self._counts[queries, None]
        places = torch.arange(max(1, int(counts.max())), device=keys.device)
        # Short rows repeat their last image.
        own = self._by_identity[starts + places.minimum(counts - 1)]
        elsewhere = self._gallery.cameras[own] != self._query.cameras[queries, None]
        matches = keys.gather(1, own).where((places < counts) & elsewhere, LAST).sort().values
        return torch.searchsorted(_sorted(keys.scatter_(1, own, LAST)), matches), matches < LAST

    def _single_shot(self, queries: slice, keys: Tensor) -> Tensor:
        """The cuhk03 curve: one image of each identity, from another camera than the query's."""
        cameras, slots = self._query.cameras[queries, None], self._slots[queries, None]
        hits = keys.new_zeros(len(keys), CMC_RANKS)
        for first, reserve in self._draws:
            chosen = first.where(self._gallery.cameras[first] != cameras, reserve)
            drawn = keys.gather(1, chosen).masked_fill_(
                self._gallery.cameras[chosen] == cameras, LAST
            )
            hits += (drawn < drawn.gather(1, slots)).sum(1, keepdim=True) < self._ranks
        return hits.double() / len(self._draws)


def _sorted(keys: Tensor) -> Tensor:
    """Each row in order. Spoils `keys`."""
    if keys.is_cuda:
        return keys.sort().values
    # NumPy's sort is vectorised and makes no indices, so it is many times as fast as torch's.
    keys.numpy().sort()
    return keys


def _draw(gallery: Labels, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Each identity's first image in a random order, and its first from another camera, if any.

    Whichever camera a query rules out, one of the two is a uniform choice among the rest.
    """
    order = torch.from_numpy(rng.permutation(len(gallery.cameras))).to(gallery.cameras.device)
    order = order[gallery.identities[order].argsort(stable=True)]
    _, slots, counts = gallery.identities[order].unique_consecutive(
        return_inverse=True, return_counts=True
    )
    starts, cameras = counts.cumsum(0) - counts, gallery.cameras[order]
    (elsewhere,) = (cameras != cameras[starts][slots]).nonzero(as_tuple=True)
    reserves = starts.scatter_reduce(0, slots[elsewhere], elsewhere, "amin", include_self=False)
    return order[starts], order[reserves]
