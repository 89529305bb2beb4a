"""Batches of P identities with K images each, as rows of indices into the training images."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, count, islice

import numpy as np


class IdentitySampler:
    def __init__(self, labels: np.ndarray, identities: int, images: int) -> None:
        """labels: (samples,), using every number from 0 up. The others are P and K."""
        self._identities, self._images = identities, images
        ends = np.cumsum(np.bincount(labels))
        self._members = np.split(np.argsort(labels, kind="stable"), ends[:-1])

    def each_identity(self, rng: np.random.Generator) -> np.ndarray:
        """open-reid's epoch: every identity once, but for those of a last, short batch."""
        batches = len(self._members) // self._identities
        order = rng.permutation(len(self._members))[: batches * self._identities]
        return np.reshape([self._groups(identity, rng)[0] for identity in order], (batches, -1))

    def each_image(self, rng: np.random.Generator) -> np.ndarray:
        """The epoch of Luo et al. 2019: most images once.

        A deal's length varies a little and an epoch's may not, so a long deal is cut and a short
        one is filled from the next.
        """
        deals = chain.from_iterable(self._deal(rng) for _ in count())
        return np.stack(list(islice(deals, self._usual_length)))

    @cached_property
    def _usual_length(self) -> int:
        return sum(1 for _ in self._deal(np.random.default_rng(0)))

    def _deal(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Take a group from each of P random identities, until fewer have any left."""
        piles = [list(self._groups(identity, rng)) for identity in range(len(self._members))]
        while len(piles) >= self._identities:
            chosen = rng.choice(len(piles), self._identities, replace=False)
            yield np.concatenate([piles[at].pop() for at in chosen])
            for at in sorted(chosen, reverse=True):
                if not piles[at]:
                    piles[at] = piles[-1]
                    piles.pop()

    def _groups(self, identity: int, rng: np.random.Generator) -> np.ndarray:
        """(groups, K): an identity's shuffled images. They repeat only if there are too few."""
        members, size = self._members[identity], self._images
        if len(members) < size:
            return rng.choice(members, (1, size))
        return rng.permutation(members)[: len(members) // size * size].reshape(-1, size)


def with_repeats(batches: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(batches, samples, 2): beside each index, a bound on how often its batch has one identity.

    The bound is a power of two, since each value needs a CUDA graph of its own.
    """
    most = np.array([np.unique_counts(labels[batch]).counts.max() for batch in batches])
    bounds = 2 ** np.ceil(np.log2(most)).astype(np.int64)
    return np.stack(np.broadcast_arrays(batches, bounds[:, None]), axis=2)
