"""Frames and flows, made once and kept in the machine's cache."""

import hashlib
import json
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trainers.engine.context import Context
from trainers.engine.images import cache_key, stamps
from trainers.errors import DataError
from trainers.files import plain
from trainers.video_inpainting.config import ClipConfig
from trainers.video_inpainting.flow.estimators import build_estimator
from trainers.video_inpainting.flow.files import flow_names, read_flow, resize_flow
from trainers.video_inpainting.layout import Layout
from trainers.video_inpainting.listing import Video, refuse_twins
from trainers.video_inpainting.media.frames import blaming, ordinary, read_frames

log = logging.getLogger(__name__)

#: Part of every cache key: raise it when decoding, estimation or the files' layout changes.
CACHE_VERSION = 1
#: An entry holds about this many videos, which is all the work that a stopped job loses.
VIDEOS_PER_ENTRY = 32


@dataclass(frozen=True)
class Stored:
    """A video in the cache. Its files are mapped only while in use, as there are thousands."""

    video: Video
    frames: int
    height: int
    width: int
    #: Of the pixels, so it survives copying the dataset.
    digest: str
    pixel_file: Path
    #: Why the video cannot be used, if so.
    error: str | None = None
    flow_file: Path | None = None

    @property
    def pixels(self) -> np.ndarray:
        """(frames, height, width, RGB) bytes."""
        shape = self.frames, self.height, self.width, 3
        return np.asarray(np.memmap(self.pixel_file, np.uint8, "r", shape=shape))

    @property
    def flows(self) -> np.ndarray:
        """(frames - 1, 2, 2, height, width) float16: forward and backward flow of each pair."""
        assert self.flow_file
        shape = self.frames - 1, 2, 2, self.height, self.width
        return np.asarray(np.memmap(self.flow_file, np.float16, "r", shape=shape))


def _groups(videos: Sequence[Video]) -> Iterator[tuple[int, int]]:
    """Names decide where a group starts, so adding a video changes no group but its own."""
    hashes = (zlib.crc32(ascii(video.name).encode()) for video in videos)
    starts = {at for at, value in enumerate(hashes) if value % VIDEOS_PER_ENTRY == 0}
    return pairwise(sorted({0, *starts, len(videos)}))


class Store:
    def __init__(self, config: ClipConfig, layout: Layout, context: Context) -> None:
        self._size = config.image_width, config.image_height
        self._layout, self._context = layout, context
        self._estimator = build_estimator(config, context)
        self._stored_flow = config.flow == "stored"
        self.flow_source = "stored" if self._stored_flow else self._estimator.name

    def decode(self, videos: Sequence[Video]) -> list[Stored]:
        stored = []
        width, height = self._size
        for start, stop in _groups(videos):
            group = videos[start:stop]
            version = stamps([file for video in group for file in video.files], self._context)
            made = self._entry("frames", version, group, self._frames, start, len(videos))
            for video, (file, about) in zip(group, made, strict=True):
                frames, digest, error = about["count"], about["digest"], about["error"]
                stored.append(Stored(video, frames, height, width, digest, file, error))
        return stored

    def add_flows(self, videos: Sequence[Stored]) -> list[Stored]:
        stored = []
        for start, stop in _groups([each.video for each in videos]):
            group = videos[start:stop]
            version = (
                self.flow_source,
                [(each.digest, each.error) for each in group],
                self._flo(group),
            )
            made = self._entry("flows", version, group, self._flows, start, len(videos))
            for each, (file, about) in zip(group, made, strict=True):
                digest = each.digest + (about["digest"] if self._stored_flow else "")
                error = each.error or about["error"]
                stored.append(replace(each, flow_file=file, digest=digest, error=error))
        return stored

    def _entry(
        self,
        kind: str,
        version: object,
        group: Sequence[Any],
        arrays: Callable[[Any], Iterator[np.ndarray]],
        done: int,
        total: int,
    ) -> list[tuple[Path, dict[str, Any]]]:
        """A file of arrays for each member of a group, and what is known of it."""

        def build(folder: Path) -> None:
            log.info("caching the %s of videos %d to %d", kind, done + 1, done + len(group))
            index = [
                self._write(arrays(member), folder / str(at), done + at, total)
                for at, member in enumerate(group)
            ]
            (folder / "index.json").write_text(json.dumps(index))

        key = cache_key(f"video-{kind}", CACHE_VERSION, self._size, version)
        folder = self._context.cached(key, build)
        index = json.loads((folder / "index.json").read_text())
        return [(folder / str(at), about) for at, about in enumerate(index)]

    def _write(
        self, arrays: Iterator[np.ndarray], file: Path, done: int, total: int
    ) -> dict[str, Any]:
        digest, count, error = hashlib.sha256(), 0, None
        # Written, not mapped: a full disk is then an error, not a SIGBUS.
        with open(file, "wb") as out:
            try:
                for array in arrays:
                    out.write(array.data)
                    digest.update(array.data)
                    count += 1
                    self._context.advance(done, total)
            except DataError as problem:
                error = str(problem)
        return {"count": count, "digest": digest.hexdigest(), "error": error}

    def _frames(self, video: Video) -> Iterator[np.ndarray]:
        refuse_twins(video)
        for frame in read_frames(video, self._context.task.threads):
            yield cv2.resize(frame, self._size)

    def _flows(self, stored: Stored) -> Iterator[np.ndarray]:
        if stored.error:
            return
        pairs = self._read_flows(stored) if self._stored_flow else self._estimator(stored.pixels)
        for pair in pairs:
            yield np.ascontiguousarray(pair, np.float16)

    def _flo(self, group: Sequence[Stored]) -> str | None:
        """What changes when the dataset's own flow does."""
        if not self._stored_flow:
            return None
        folders = (f for each in group for f in self._layout.flows[plain(each.video.name)])
        return stamps(
            [f"{f.root / f.path}/{name}" for f in folders for name in f.names], self._context
        )

    def _read_flows(self, stored: Stored) -> Iterator[np.ndarray]:
        video, folders = stored.video, self._layout.flows[plain(stored.video.name)]
        if len(folders) != 1:
            raise DataError(
                f"{video} needs one folder {video.name}/ of .flo files, and has {len(folders)}; "
                "see to that, or set config.flow to dis or raft"
            )

        def read(name: str) -> np.ndarray:
            path = folders[0].path / name
            with blaming(str(path)):
                flow = read_flow(Path(ordinary(str(video.root / path))))
            return resize_flow(flow, *self._size).transpose(2, 0, 1)

        for first, second in pairwise(map(video.stem, range(stored.frames))):
            yield np.stack([read(name) for name in flow_names(first, second)])
