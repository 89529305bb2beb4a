"""Decoding frames as a viewer shows them."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from trainers.engine.batches import prefetch
from trainers.engine.images import (
    MAX_PIXELS,
    NOT_THE_FILES_FAULT,
    UNREADABLE,
    check_size,
    load_image,
    open_image,
    ordinary,
)
from trainers.errors import DataError
from trainers.video_inpainting.config import SMALLEST_SIDE
from trainers.video_inpainting.listing import Video

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer
    from av.video import VideoStream

#: None of these can make FFmpeg open another file or an address, as a playlist would.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv"
DECODER = {"max_pixels": str(2 * MAX_PIXELS)}
#: How much shorter than its header says a whole film may be.
SLACK_SECONDS = 1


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


def refuse_animation(image: Image.Image, name: str) -> None:
    """Only its first picture would be read. A camera's JPEG may hold a second, which is none."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise DataError(f"{name} holds several pictures; save them as a video, or one a file")


@contextmanager
def open_film(video: Video) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    """A video file and its picture, which need not come first: a cover or a preview may."""
    import av

    with blaming(str(video)):
        container = av.open(
            ordinary(video.files[0]),
            container_options={"format_whitelist": CONTAINERS, "protocol_whitelist": "file"},
            # Opening decodes some frames, and a later one may be larger than the header says.
            options=DECODER,
        )
    with container:
        picture = container.streams.best("video")
        if not isinstance(picture, av.VideoStream) or not picture.cctx:
            raise DataError(f"{video} holds no picture that can be decoded; convert it to H.264")
        with blaming(str(video)):
            check_size(picture.cctx.width, picture.cctx.height)
        picture.cctx.options = dict(DECODER)
        yield container, picture


def stated_frames(video: Video) -> int:
    """Without decoding, so a film's count may be a little off. 0 if it cannot be told."""
    if video.images:
        return len(video.images)
    with suppress(DataError), open_film(video) as (container, picture):
        seconds = (container.duration or 0) / 1e6
        return picture.frames or round(seconds * picture.average_rate)
    return 0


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
    with open_film(video) as (container, picture):
        frames, upright = _decoded(container, picture), None
        for number in count():
            with blaming(video.shown(number)):
                if (frame := next(frames, None)) is None:
                    break
                check_size(frame.width, frame.height)
            upright = upright or Upright(frame)
            yield upright(frame)
    if upright is None:
        raise DataError(f"{video} holds no frames; replace or remove it")


def _decoded(container: "InputContainer", picture: "VideoStream") -> Iterator["VideoFrame"]:
    """FFmpeg takes the end of a Matroska or AVI file that is cut short for the film's end."""
    end = stated = 0.0
    for packet in container.demux():
        if packet.time_base and (time := packet.pts or packet.dts):
            end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream is picture:
            yield from picture.decode(packet)
    if container.format.name == "avi":
        stated = float(picture.frames * picture.time_base)
    elif "matroska" in container.format.name:
        stated = (container.duration or 0) / 1e6
    if end < stated - SLACK_SECONDS:
        raise OSError(f"the file is cut short after {end:.1f} of {stated:.1f} seconds")


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bilinear, as published scores are. Below half size that would skip pixels, so they are
    averaged."""
    height, width, _ = frame.shape
    if width > 2 * size[0] or height > 2 * size[1]:
        # OpenCV averages only if neither side grows.
        smaller = min(width, size[0]), min(height, size[1])
        frame = cv2.resize(frame, smaller, interpolation=cv2.INTER_AREA)
    return cv2.resize(frame, size)


def read_frames(
    video: Video, threads: int = 0, then: Callable[[np.ndarray], np.ndarray] = lambda frame: frame
) -> Iterator[np.ndarray]:
    """(height, width, RGB) bytes. `then` is done to each frame, in the threads too."""
    files = video.files

    def read(number: int) -> np.ndarray:
        with blaming(video.shown(number)):
            if len(files) == 1:
                with load_image(files[0]) as image:
                    refuse_animation(image, video.shown(0))
            return np.asarray(open_image(files[number]).convert("RGB"))

    def finish(number: int, frame: np.ndarray) -> np.ndarray:
        height, width, _ = frame.shape
        if min(height, width) < SMALLEST_SIDE:
            raise DataError(
                f"{video.shown(number)} is {width}×{height} pixels; "
                f"frames need at least {SMALLEST_SIDE} a side"
            )
        return then(frame)

    if video.images:
        return prefetch(lambda number: finish(number, read(number)), range(len(files)), threads)
    return prefetch(lambda pair: finish(*pair), enumerate(film_frames(video)), threads)
