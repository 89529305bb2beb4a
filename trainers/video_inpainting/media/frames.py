"""Decoding frames as a viewer shows them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, UnidentifiedImageError

from trainers.engine.batches import prefetch
from trainers.engine.images import NOT_THE_FILES_FAULT, UNREADABLE, open_image
from trainers.errors import DataError
from trainers.files import IMAGE_FORMATS
from trainers.video_inpainting.config import SMALLEST_SIDE
from trainers.video_inpainting.listing import Video

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

#: None of these can make FFmpeg open another file or an address, as a playlist would.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv"


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn a decoder's complaint into a message that names the file."""
    import av

    try:
        yield
    except UnidentifiedImageError:
        raise DataError(f"{name} is not an image; replace or remove it") from None
    except (*UNREADABLE, av.FFmpegError) as error:
        if getattr(error, "errno", None) in (*NOT_THE_FILES_FAULT, errno.ENOSPC):
            raise
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{name} cannot be read ({cause}); replace or remove it") from None


def ordinary(file: str) -> str:
    """Opening a pipe would wait for ever."""
    if not Path(file).is_file():
        raise OSError("no such file")
    return file


def refuse_animation(image: Image.Image, name: str) -> None:
    """Only its first picture would be read. A camera's JPEG may hold a second, which is none."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise DataError(f"{name} holds several pictures; save them as a video, or one a file")


@contextmanager
def open_film(video: Video) -> Iterator["InputContainer"]:
    import av

    with blaming(str(video)):
        container = av.open(
            ordinary(video.files[0]),
            container_options={"format_whitelist": CONTAINERS, "protocol_whitelist": "file"},
            metadata_errors="replace",
        )
    with container:
        if not container.streams.video or not container.streams.video[0].codec_context:
            raise DataError(f"{video} holds no picture that can be decoded; convert it to H.264")
        yield container


class Upright:
    """Converts a film's frames to RGB at the first one's size, turned as its metadata says.

    The bytes are those that other programs get from FFmpeg. They are a level too dark, which
    `unbiased` avoids.
    """

    def __init__(self, first: "VideoFrame", *, unbiased: bool = False) -> None:
        from av.video.reformatter import Interpolation, VideoReformatter

        exact = Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
        self._flags = exact if unbiased else None
        self._size, self._converter = (first.width, first.height), VideoReformatter()
        matrix = first.side_data.get("DISPLAYMATRIX")
        # It takes a stored pixel (x, y) to (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        self.transposed = bool(abs(b) > abs(a))
        self._mirrored = tuple(
            axis for axis, sign in enumerate((b, c) if self.transposed else (d, a)) if sign < 0
        )

    def __call__(self, frame: "VideoFrame") -> np.ndarray:
        rgb = self._converter.reformat(
            frame, *self._size, "rgb24", interpolation=self._flags, threads=1
        ).to_ndarray()
        return np.ascontiguousarray(
            np.flip(rgb.swapaxes(0, 1) if self.transposed else rgb, self._mirrored)
        )


def film_frames(video: Video) -> Iterator[np.ndarray]:
    with open_film(video) as container:
        frames, upright = container.decode(video=0), None
        for number in count():
            with blaming(video.shown(number)):
                if (frame := next(frames, None)) is None:
                    break
            upright = upright or Upright(frame)
            yield upright(frame)
    if upright is None:
        raise DataError(f"{video} holds no frames; replace or remove it")


def read_frames(video: Video, threads: int = 0) -> Iterator[np.ndarray]:
    """(height, width, RGB) bytes."""
    files = video.files

    def read(number: int) -> np.ndarray:
        with blaming(video.shown(number)):
            if len(files) == 1:
                with Image.open(ordinary(files[0]), formats=IMAGE_FORMATS) as image:
                    refuse_animation(image, video.shown(0))
            return np.asarray(open_image(ordinary(files[number])).convert("RGB"))

    frames = prefetch(read, range(len(files)), threads) if video.images else film_frames(video)
    for number, frame in enumerate(frames):
        height, width, _ = frame.shape
        if min(height, width) < SMALLEST_SIDE:
            raise DataError(
                f"{video.shown(number)} is {width}×{height} pixels; "
                f"frames need at least {SMALLEST_SIDE} a side"
            )
        yield frame
