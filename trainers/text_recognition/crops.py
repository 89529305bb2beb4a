"""A split's crops, from the cache or decoded as they are needed."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trainers.engine.context import Context
from trainers.engine.data_report import EXAMPLES_KEPT, Source
from trainers.engine.images import cached_pictures, stream_decoder
from trainers.errors import DataError
from trainers.text_recognition.index import Index
from trainers.text_recognition.preprocessing import Resize

log = logging.getLogger(__name__)

#: How many images of a streamed source are decoded before the first step.
IMAGES_PROBED = 128
#: How often an unreadable training crop is replaced by another before the job gives up.
REPLACEMENTS = 100


class Store:
    """The pixels of one source. A streamed one learns what is unreadable only on reading it."""

    def __init__(self, index: Index, resize: Resize, context: Context, *, streamed: bool) -> None:
        self.index, self.resize, self._context = index, resize, context
        self._pixels: np.ndarray | None = None
        self._complaints: set[int] = set()
        rows = len(index.labels)
        if streamed:
            self._decode = stream_decoder(context)
            probed = np.unique(np.linspace(0, rows - 1, IMAGES_PROBED, dtype=int))
            pixels, errors = self.read(probed)
            #: Why a row is known to be unreadable.
            self.errors = {int(probed[at]): why for at, why in errors.items()}
            self.digest = hashlib.sha256(pixels.data).hexdigest()
            self._hopeless = 2 * len(errors) > len(probed)
        else:
            cached = cached_pictures(index.picture, rows, index.pictures_version(), resize, context)
            self._pixels, self.errors, self.digest = cached.pixels, cached.errors, cached.digest
            self._hopeless = False

    def readable(self, rows: np.ndarray, source: Source) -> np.ndarray:
        """Leave out and report the rows that are known to be unreadable."""
        if self._hopeless:
            row, why = next(iter(self.errors.items()))
            raise DataError(
                f"most images of {self.index.name} cannot be read, such as "
                f"{self.index.where(row)}: {why}"
            )
        if not self.errors:
            return rows
        bad = np.isin(rows, list(self.errors))
        for row in rows[bad].tolist():
            source.skip("unreadable", f"{self.index.where(row)}: {self.errors[row]}")
        readable: np.ndarray = rows[~bad]
        return readable

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
        """The pixels, and why any could not be read, by their place in `rows`."""
        if self._pixels is None:
            return self._decode([self.index.picture(row) for row in rows.tolist()], self.resize)
        known = self.errors
        errors = {at: known[row] for at, row in enumerate(rows.tolist()) if row in known}
        return self._pixels[rows], errors

    def complain(self, row: int, why: str) -> None:
        if row not in self._complaints and len(self._complaints) < EXAMPLES_KEPT:
            say = log.info if self._complaints else self._context.notice
            self._complaints.add(row)
            say(f"passing over an unreadable image: {self.index.where(row)}: {why}")


@dataclass(frozen=True)
class Part:
    store: Store
    #: The row of each sample.
    rows: np.ndarray


class Crops:
    """The samples of several sources, numbered in a row."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self._starts = np.cumsum([0, *(len(part.rows) for part in parts)])
        self._shape = parts[0].store.resize.shape

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _by_part(self, samples: np.ndarray) -> Iterator[tuple[Part, np.ndarray, np.ndarray]]:
        """Each part, the places in `samples` that are its own, and their rows."""
        owners = self._starts.searchsorted(samples, "right") - 1
        for owner in set(owners.tolist()):
            part, places = self.parts[owner], np.flatnonzero(owners == owner)
            yield part, places, part.rows[samples[places] - self._starts[owner]]

    def locate(self, sample: int) -> tuple[Index, int]:
        owner = int(self._starts.searchsorted(sample, "right")) - 1
        part = self.parts[owner]
        return part.store.index, int(part.rows[sample - self._starts[owner]])

    def read(self, samples: np.ndarray) -> tuple[np.ndarray, list[str], np.ndarray]:
        """For scoring: the pixels and labels of the readable samples, and which those are."""
        pixels, labels = self._empty(len(samples))
        readable = np.ones(len(samples), bool)
        for part, places, rows in self._by_part(samples):
            pixels[places], errors = part.store.read(rows)
            labels[places] = [part.store.index.labels[row] for row in rows.tolist()]
            for at, why in errors.items():
                part.store.complain(int(rows[at]), why)
                readable[places[at]] = False
        return pixels[readable], labels[readable].tolist(), samples[readable]

    def draw(self, samples: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """For training: a full batch. `draws` in [0, 1) choose among a sample's images, and which
        sample of the same source takes the place of an unreadable one."""
        pixels, labels = self._empty(len(samples))
        for part, places, rows in self._by_part(samples):
            rows = part.store.index.choose(rows, draws[places])
            pixels[places], errors = part.store.read(rows)
            for at, why in errors.items():
                pixels[places[at]], rows[at] = _replace(part, int(rows[at]), why, draws[places[at]])
            labels[places] = [part.store.index.labels[row] for row in rows.tolist()]
        return pixels, labels.tolist()

    def _empty(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return np.empty((count, *self._shape), np.uint8), np.empty(count, object)


def _replace(part: Part, row: int, why: str, draw: float) -> tuple[np.ndarray, int]:
    part.store.complain(row, why)
    rng = np.random.default_rng((row, int(draw * 2**24)))
    for other in rng.choice(part.rows, (REPLACEMENTS, 1)):
        pixels, errors = part.store.read(other)
        if not errors:
            return pixels[0], other[0]
    raise DataError(
        f"the images of {part.store.index.name} can no longer be read, such as "
        f"{part.store.index.where(row)}: {why}"
    )
