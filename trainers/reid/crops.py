"""Decoded images with their identities and cameras."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from trainers.cache import cache_key
from trainers.engine.context import Context
from trainers.engine.images import cached_pictures
from trainers.engine.stamps import find_stamped
from trainers.reid.listing import Entry, Listing


@dataclass(frozen=True)
class Resize:
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.height, self.width, 3

    def __call__(self, image: Image.Image) -> np.ndarray:
        size = self.width, self.height
        return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class Crops:
    entries: list[Entry]
    #: Each entry's row in `pixels`, which other selections of the same listing share.
    rows: np.ndarray
    pixels: np.ndarray

    def __len__(self) -> int:
        return len(self.entries)

    def read(self, at: slice | np.ndarray) -> np.ndarray:
        """(images, height, width, 3) uint8."""
        pixels: np.ndarray = self.pixels[self.rows[at]]
        return pixels

    def identities(self) -> list[str]:
        return sorted({entry.identity for entry in self.entries})

    def labels(self) -> np.ndarray:
        """Each image's place in `identities()`."""
        numbers = {identity: number for number, identity in enumerate(self.identities())}
        return np.array([numbers[entry.identity] for entry in self.entries])

    def pick(self, places: list[int]) -> "Crops":
        return Crops([self.entries[at] for at in places], self.rows[places], self.pixels)

    def where(self, is_wanted: Callable[[Entry], bool]) -> "Crops":
        return self.pick([at for at, entry in enumerate(self.entries) if is_wanted(entry)])

    def of(self, identities: Iterable[str]) -> "Crops":
        wanted = set(identities)
        return self.where(lambda entry: entry.identity in wanted)


def read_crops(
    root: Path, listing: Listing, reserved: set[str], resize: Resize, context: Context
) -> tuple[Crops, str]:
    """A listing's readable images, but for `reserved` files, and a digest of it all."""
    source = context.report.source(listing.name)
    for reason, example in listing.skipped:
        source.skip(reason, example)
    files, version = find_stamped(root, [entry.file for entry in listing.entries], context)
    images = cached_pictures(files.__getitem__, len(files), version, resize, context)

    start = len(f"{root}/")
    kept: dict[str, tuple[Entry, int]] = {}
    for row, (listed, file) in enumerate(zip(listing.entries, files, strict=True)):
        entry = listed if listed.file == file[start:] else listed._replace(file=file[start:])
        if row in images.errors:
            source.skip("unreadable", f"{entry.file}: {images.errors[row]}")
        elif entry.file in kept:
            source.skip("listed before", f"{entry.file}, as {kept[entry.file][0].identity!r}")
        elif entry.file in reserved:
            source.skip("also scored", entry.file)
        else:
            kept[entry.file] = entry, row
    source.use(len(kept))
    entries, rows = map(list, zip(*kept.values(), strict=True))
    digest = cache_key("", images.digest, [(each.identity, each.camera) for each in entries])
    return Crops(entries, np.array(rows), images.pixels), f"{len(kept)} images {digest[-12:]}"
