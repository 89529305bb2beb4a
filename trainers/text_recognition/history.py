"""Which crops some weights have been trained on, so that those are not scored."""

import hashlib
from collections.abc import Iterable

import numpy as np

from trainers.config import TrainerConfig
from trainers.engine.splits import HELD_OUT, TRAINED_ON, hold_out
from trainers.engine.trainer import Facts
from trainers.text_recognition.index import Index

#: A job with more crops adds none to the record, which every checkpoint carries.
MOST_RECORDED = 100_000
MARK_BYTES = 6

#: Rows of a source.
Rows = tuple[Index, np.ndarray]


def _marks(index: Index, rows: np.ndarray) -> list[str]:
    """A crop is known by its label, and its file's name or its number in a database."""
    names = index.images or index.numbers
    known = (f"{names[row]}\0{index.labels[row]}" for row in rows.tolist())
    encoded = (each.encode(errors="surrogatepass") for each in known)
    return [hashlib.blake2b(each, digest_size=MARK_BYTES).hexdigest() for each in encoded]


def _among(record: set[str], index: Index, rows: np.ndarray) -> np.ndarray:
    if not record:
        return np.zeros(len(rows), bool)
    return np.array([mark in record for mark in _marks(index, rows)], bool)


class CropHistory:
    def __init__(self, facts: Facts) -> None:
        self._trained, self._held = (set(facts.get(k, "").split()) for k in (TRAINED_ON, HELD_OUT))

    def covers(self, training: list[Index]) -> bool:
        """Whether the job that trained the weights on these sources has recorded them."""
        return bool(self._trained) and sum(index.count for index in training) <= MOST_RECORDED

    def unseen(self, index: Index, rows: np.ndarray) -> np.ndarray:
        unseen: np.ndarray = rows[~_among(self._trained, index, rows)]
        return unseen

    def hold_out(
        self, index: Index, rows: np.ndarray, config: TrainerConfig, most: int
    ) -> np.ndarray:
        """What was held out before, and a share of what is new. Failing that, a share of all."""

        def share_of(pool: np.ndarray) -> np.ndarray:
            share: np.ndarray = pool[hold_out(len(pool), config, most)[1]]
            return share

        unseen = self.unseen(index, rows)
        again = _among(self._held, index, unseen)
        held = np.sort(np.concatenate([unseen[again], share_of(unseen[~again])])[:most])
        return held if config.validation_share and 0 < len(held) < len(rows) else share_of(rows)

    def facts(self, trained: list[Rows], held: list[Rows]) -> Facts:
        """With a job's own crops."""

        def joined(record: set[str], added: Iterable[Rows]) -> str:
            return " ".join(sorted(record.union(*(_marks(*each) for each in added))))

        if sum(index.count for index, _ in trained) > MOST_RECORDED:
            trained, held = [], []
        return {TRAINED_ON: joined(self._trained, trained), HELD_OUT: joined(self._held, held)}
