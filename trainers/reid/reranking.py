"""k-reciprocal re-ranking (Zhong et al. 2017), with no matrix over all pairs of images.

Each image is encoded as sparse weights on its reciprocal neighbours. The Jaccard distance of two
encodings is then mixed with the plain distance.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from trainers.reid.distances import SquaredEuclidean, chunks, nearest
from trainers.reid.sparse import Entries, SparseRows

#: Pads rows of neighbours to one length.
NOBODY = -1
#: Listing a sparse entry takes about this many times the memory of a dense element.
ENTRY_COST = 8


class Reranked:
    """Distances. Where all images are both query and gallery, pass one tensor for both."""

    def __init__(
        self,
        query: Tensor,
        gallery: Tensor,
        k1: int,
        k2: int,
        plain_share: float,
        advance: Callable[[], None] = lambda: None,
    ) -> None:
        self._plain, self._plain_share = SquaredEuclidean(query, gallery), plain_share
        features = query if query is gallery else torch.cat([query, gallery])
        neighbours, self._farthest = _neighbours(features, max(k1 + 1, k2), advance)
        encodings = _encode(features, neighbours, self._farthest, k1, advance)
        images, terms, weights = _average(encodings, neighbours[:, :k2])

        first_in_gallery = len(features) - len(gallery)
        kept = images >= first_in_gallery
        inverted = Entries(terms[kept], images[kept] - first_in_gallery, weights[kept])
        self._encodings = SparseRows(Entries(images, terms, weights), len(features))
        self._gallery_by_term = SparseRows(inverted, len(features))

    def __call__(self, queries: slice) -> Tensor:
        plain = self._plain(queries).div_(self._farthest[queries, None])
        ours = self._encodings.take(torch.arange(queries.start, queries.stop, device=plain.device))
        shared = torch.zeros_like(plain)
        for part in chunks(len(ours.rows), ENTRY_COST * self._gallery_by_term.longest):
            at, images, theirs = self._gallery_by_term.take(ours.columns[part])
            places = ours.rows[part][at] * shared.shape[1] + images
            shared.view(-1).index_add_(0, places, ours.values[part][at].minimum(theirs))
        jaccard = shared.div_(shared - 2).add_(1)
        return jaccard.lerp_(plain, self._plain_share).clamp_(min=0)


def _neighbours(features: Tensor, count: int, advance: Callable[[], None]) -> tuple[Tensor, Tensor]:
    """Each image's nearest, starting with itself, and the distance to its farthest."""
    distances = SquaredEuclidean(features, features)
    neighbours, farthest = [], []
    for part in chunks(len(features), len(features)):
        advance()
        rows = distances(part)
        farthest.append(rows.amax(1).clamp(min=torch.finfo(rows.dtype).tiny))
        # Rounding, or a copy of the image, must not take its first place.
        rows.diagonal(part.start).fill_(-1)
        neighbours.append(nearest(rows, count))
    return torch.cat(neighbours), torch.cat(farthest)


def _reciprocal(neighbours: Tensor, k: int) -> Tensor:
    """(images, k + 1): those of each image's nearest that have it among theirs, else NOBODY."""
    near = neighbours[:, : k + 1]
    own = torch.arange(len(near), device=near.device)[:, None, None]
    parts = chunks(len(near), near.shape[1] ** 2)
    is_mutual = torch.cat([(near[near[part]] == own[part]).any(2) for part in parts])
    return near.where(is_mutual, NOBODY)


def _encode(
    features: Tensor, neighbours: Tensor, farthest: Tensor, k1: int, advance: Callable[[], None]
) -> SparseRows:
    """Weights on each image's reciprocal neighbours, and on theirs where the two mostly agree."""
    wide, narrow = _reciprocal(neighbours, k1), _reciprocal(neighbours, round(k1 / 2))
    parts = []
    for part in chunks(len(wide), wide.shape[1] ** 2 * narrow.shape[1]):
        advance()
        ours = wide[part]
        theirs = narrow[ours].where(ours[..., None] != NOBODY, NOBODY)
        present = theirs != NOBODY
        common = (theirs[..., None] == ours[:, None, None]).any(3) & present
        agree = 3 * common.sum(2, keepdim=True) > 2 * present.sum(2, keepdim=True)
        members = torch.cat([ours, theirs.where(agree, NOBODY).flatten(1)], dim=1).sort().values
        is_new = members.diff(prepend=torch.full_like(members[:, :1], NOBODY)) > 0
        rows, columns = is_new.nonzero()[:, 0] + part.start, members[is_new]
        weights = (-_squared_distances(features, rows, columns) / farthest[rows]).exp()
        parts.append(Entries(rows, columns, weights))
    rows, columns, weights = Entries.joined(parts)
    totals = torch.zeros_like(farthest).index_add_(0, rows, weights)
    return SparseRows(Entries(rows, columns, weights / totals[rows]), len(features))


def _squared_distances(features: Tensor, ones: Tensor, others: Tensor) -> Tensor:
    parts = chunks(len(ones), ENTRY_COST * features.shape[1])
    return torch.cat([features[ones[p]].sub_(features[others[p]]).square_().sum(1) for p in parts])


def _average(encodings: SparseRows, neighbours: Tensor) -> Entries:
    """Each image's mean of its neighbours' encodings."""
    images, count = neighbours.shape
    parts = []
    for part in chunks(images, ENTRY_COST * count * encodings.longest):
        at, terms, weights = encodings.take(neighbours[part].flatten())
        parts.append(Entries(at // count + part.start, terms, weights / count).summed(images))
    return Entries.joined(parts)
