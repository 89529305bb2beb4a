"""Images decoded once into a memory-mapped uint8 array that later jobs reuse."""

import errno
import hashlib
import json
import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from trainers.engine.context import Context
from trainers.files import IMAGE_FORMATS

#: Part of every cache key: raise it when decoding changes.
CACHE_VERSION = 1
#: What Pillow raises for a bad file.
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
#: A failing disk or share must end the job, not be cached as a verdict on its samples.
NOT_THE_FILES_FAULT = errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EMFILE
FILES_PER_TASK = 256

#: A path, or encoded bytes to read.
Picture = str | BinaryIO


class Preprocessing(Protocol):
    """Turns a picture into an array of one shape. Its repr must hold all of its settings."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __call__(self, image: Image.Image) -> np.ndarray: ...


@dataclass(frozen=True)
class Images:
    #: (files, *shape); the rows of unreadable files are zero.
    pixels: np.ndarray
    #: Why a file could not be read, by its index.
    errors: dict[int, str]
    #: Of the pixels, so it survives copying the dataset.
    digest: str


def open_image(file: Picture) -> Image.Image:
    with Image.open(file, formats=IMAGE_FORMATS) as opened:
        opened.load()
        return as_shown(opened)


def as_shown(image: Image.Image) -> Image.Image:
    """A picture as a viewer shows it: upright, in 8 bits, on white where it is transparent."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def decode(
    files: Sequence[Picture], preprocessing: Preprocessing
) -> tuple[np.ndarray, dict[int, str]]:
    pixels = np.zeros((len(files), *preprocessing.shape), np.uint8)
    errors = {}
    for index, file in enumerate(files):
        try:
            # Opening a pipe would wait for ever.
            if isinstance(file, str) and not Path(file).is_file():
                raise OSError("no such image")
            pixels[index] = preprocessing(open_image(file))
        except UnidentifiedImageError:
            errors[index] = "not an image"
        except UNREADABLE as error:
            if getattr(error, "errno", None) in NOT_THE_FILES_FAULT:
                raise
            errors[index] = getattr(error, "strerror", None) or str(error)
    return pixels, errors


def stamp(file: str) -> tuple[int, int, int] | None:
    """What changes when a file does; None unless it is an ordinary file."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    # The change time catches an edit that kept the size and put the old date back.
    changes = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return changes if stat.S_ISREG(status.st_mode) else None


def stamps(files: Sequence[str], context: Context, look: Callable[[str], object] = stamp) -> str:
    """A digest that changes when any of the files does."""
    digest = hashlib.sha256()
    for at in range(0, len(files), FILES_PER_TASK):
        chunk = files[at : at + FILES_PER_TASK]
        digest.update(ascii([(file, look(file)) for file in chunk]).encode())
        context.advance(at, len(files))
    return digest.hexdigest()


def cached_pictures(
    picture: Callable[[int], Picture],
    count: int,
    version: str,
    preprocessing: Preprocessing,
    context: Context,
) -> Images:
    """For pictures from anywhere, such as a database. `version` must change when one does."""

    def decode_from(start: int) -> tuple[np.ndarray, dict[int, str]]:
        rows = range(start, min(start + FILES_PER_TASK, count))
        return decode(list(map(picture, rows)), preprocessing)

    def build(folder: Path) -> None:
        digest = hashlib.sha256()
        errors: dict[int, str] = {}
        # Written, not mapped: a full disk is then an error, not a SIGBUS.
        with open(folder / "pixels", "wb") as out:
            decoded = context.each(decode_from, range(0, count, FILES_PER_TASK))
            for number, (pixels, failed) in enumerate(decoded):
                out.write(pixels.data)
                digest.update(pixels.data)
                errors |= {number * FILES_PER_TASK + at: why for at, why in failed.items()}
        index = {"digest": digest.hexdigest(), "errors": errors}
        (folder / "index.json").write_text(json.dumps(index))

    folder = context.cached(cache_key("images", CACHE_VERSION, preprocessing, version), build)
    index = json.loads((folder / "index.json").read_text())
    mapped = np.memmap(folder / "pixels", np.uint8, "r", shape=(count, *preprocessing.shape))
    errors = {int(at): why for at, why in index["errors"].items()}
    return Images(np.asarray(mapped), errors, index["digest"])


def cache_key(kind: str, *parts: object) -> str:
    """A cache entry's name, from the repr of all that its content depends on."""
    return f"{kind}-{hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]}"
