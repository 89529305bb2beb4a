"""Images decoded once into a memory-mapped uint8 array that later jobs reuse."""

import errno
import hashlib
import json
import math
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from trainers.cache import cache_key
from trainers.engine.batches import prefetch
from trainers.engine.context import Context
from trainers.engine.loaders import Loaders
from trainers.engine.stamps import FILES_PER_TASK
from trainers.files import IMAGE_FORMATS

#: Part of every cache key: raise it when decoding changes.
CACHE_VERSION = 2
#: Above 8K video and 64-megapixel photographs, and below where Pillow starts to warn.
MAX_PIXELS = 8192 * 8192
#: What Pillow raises for a bad file.
UNREADABLE = OSError, ValueError, SyntaxError, EOFError
#: And what its readers of TIFF tags, and so of EXIF, let slip.
BAD_TAGS = TypeError, IndexError, struct.error
#: A failing disk or share must end the job, not be cached as a verdict on its samples.
NOT_THE_FILES_FAULT = errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EMFILE
#: Fewer do not repay its start.
PICTURES_PER_PROCESS = 1000
#: What sets a picture upright, by its EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

#: A path, or encoded bytes to read.
Picture = str | BinaryIO
#: The pixels, and why any picture could not be read, by its place.
Decoded = tuple[np.ndarray, dict[int, str]]


class Preprocessing(Protocol):
    """Turns a picture into an array of one shape. Its repr must hold all of its settings."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __call__(self, image: Image.Image) -> np.ndarray: ...


Decoder = Callable[[Sequence[Picture], Preprocessing], Decoded]


@dataclass(frozen=True)
class Images:
    #: (files, *shape); the rows of unreadable files are zero.
    pixels: np.ndarray
    #: Why a file could not be read, by its index.
    errors: dict[int, str]
    #: Of the pixels, so it survives copying the dataset.
    digest: str


def ordinary(file: str) -> str:
    """Opening a pipe would wait for ever."""
    if not os.path.isfile(file):
        raise OSError("no such file")
    return file


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has {width}×{height} pixels, and the limit is {MAX_PIXELS:,}")


@contextmanager
def load_image(file: Picture) -> Iterator[Image.Image]:
    """A picture as it is stored. Its size is checked before it takes any memory."""
    source = ordinary(file) if isinstance(file, str) else file
    try:
        with Image.open(source, formats=IMAGE_FORMATS) as image:
            check_size(*image.size)
            image.load()
            yield image
    except Image.DecompressionBombError:
        raise ValueError(f"it has too many pixels; the limit is {MAX_PIXELS:,}") from None
    except BAD_TAGS as error:
        raise OSError("its tags are damaged") from error


def upright(image: Image.Image) -> Image.Image:
    """Not Pillow's `exif_transpose`, which writes all tags again and fails on any odd one."""
    try:
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (*UNREADABLE, *BAD_TAGS):
        return image
    return image if turn is None else image.transpose(turn)


def open_image(file: Picture) -> Image.Image:
    with load_image(file) as stored:
        return as_shown(stored)


def as_shown(image: Image.Image) -> Image.Image:
    """A picture as a viewer shows it: upright, in 8 bits, on white where it is transparent."""
    image = upright(image)
    if image.mode in ("I", "F"):
        raise ValueError("its signed or 32-bit values have no set white; save it in 8 or 16 bits")
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def decode(files: Sequence[Picture], preprocessing: Preprocessing) -> Decoded:
    pixels = np.zeros((len(files), *preprocessing.shape), np.uint8)
    errors = {}
    for index, file in enumerate(files):
        try:
            pixels[index] = preprocessing(open_image(file))
        except UnidentifiedImageError:
            errors[index] = "not an image"
        except UNREADABLE as error:
            if getattr(error, "errno", None) in NOT_THE_FILES_FAULT:
                raise
            errors[index] = getattr(error, "strerror", None) or str(error)
    return pixels, errors


@contextmanager
def _decoder(processes: int, context: Context) -> Iterator[Decoder]:
    """`decode` for several threads. Without processes they queue, since much of it is Python."""
    if processes <= 1:
        yield decode
        return
    with closing(Loaders(lambda: (decode, None), processes, pin=False)) as loaders:
        loaders.opened(context.advance)
        yield loaders.fetch


def decode_all(
    picture: Callable[[int], Picture],
    count: int,
    preprocessing: Preprocessing,
    context: Context,
    together: int = FILES_PER_TASK,
) -> Iterator[Decoded]:
    """`decode` of so many pictures at a time, on all of the job's cores."""
    starts, threads = range(0, count, together), context.task.threads
    chunks = (list(map(picture, range(start, min(start + together, count)))) for start in starts)
    with _decoder(min(threads, count // PICTURES_PER_PROCESS), context) as decoder:
        decoded = prefetch(lambda files: decoder(files, preprocessing), chunks, threads)
        for start, each in zip(starts, decoded, strict=True):
            context.advance(start, count)
            yield each


@cache
def stream_decoder(context: Context) -> Decoder:
    """For the threads that load batches. It takes processes only if the step can spare cores."""
    threads = context.task.threads
    return context.enter_context(_decoder(threads if threads > 2 else 1, context))


def cached_pictures(
    picture: Callable[[int], Picture],
    count: int,
    version: str,
    preprocessing: Preprocessing,
    context: Context,
) -> Images:
    """For pictures from anywhere, such as a database. `version` must change when one does."""

    def build(folder: Path) -> None:
        context.task.cache.make_room(count * math.prod(preprocessing.shape), f"{count:,} images")
        digest = hashlib.sha256()
        errors: dict[int, str] = {}
        # Written, not mapped: a full disk is then an error, not a SIGBUS.
        with open(folder / "pixels", "wb") as out:
            decoded = decode_all(picture, count, preprocessing, context)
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
