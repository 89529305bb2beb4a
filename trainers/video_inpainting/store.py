"""Frames and flows, made once and kept in the machine's cache."""

import hashlib
import json
import logging
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from trainers.cache import cache_key
from trainers.config import Split
from trainers.engine.batches import prefetch
from trainers.engine.context import Context
from trainers.engine.images import ordinary
from trainers.engine.stamps import stamps
from trainers.errors import DataError, JobError
from trainers.files import plain
from trainers.video_inpainting.config import ClipConfig
from trainers.video_inpainting.flow.estimators import build_estimator
from trainers.video_inpainting.flow.files import flow_names, read_flow, resize_flow
from trainers.video_inpainting.flow.halving import DIS_HALVES_FROM, StoredFlows, halve
from trainers.video_inpainting.layout import Layout
from trainers.video_inpainting.listing import Video, refuse_twins
from trainers.video_inpainting.media.frames import blaming, read_frames, resized, stated_frames

log = logging.getLogger(__name__)
T = TypeVar("T")

#: Part of every cache key: raise it when decoding, estimation or the files' layout changes.
CACHE_VERSION = 2
#: An entry holds about this many videos, which is all the work that a stopped job loses.
VIDEOS_PER_ENTRY = 32
ANTIALIASED = "antialiased"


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
    flow_halved: bool = False

    @property
    def pixels(self) -> np.ndarray:
        """(frames, height, width, RGB) bytes."""
        shape = self.frames, self.height, self.width, 3
        return np.asarray(np.memmap(self.pixel_file, np.uint8, "r", shape=shape))

    def flows(self, frames: range) -> StoredFlows:
        assert self.flow_file
        step = 1 + self.flow_halved
        shape = self.frames - 1, 2, 2, self.height // step, self.width // step
        kept = np.asarray(np.memmap(self.flow_file, np.float16, "r", shape=shape))
        return StoredFlows(kept[frames.start : frames.stop - 1], self.flow_halved)


def _groups(videos: Sequence[Video]) -> list[Sequence[Video]]:
    """Names decide where a group starts, so adding a video changes no group but its own."""
    hashes = (zlib.crc32(ascii(video.name).encode()) for video in videos)
    starts = {at for at, value in enumerate(hashes) if value % VIDEOS_PER_ENTRY == 0}
    return [videos[start:stop] for start, stop in pairwise(sorted({0, *starts, len(videos)}))]


class Store:
    def __init__(self, config: ClipConfig, layout: Layout, context: Context) -> None:
        self._size = config.image_width, config.image_height
        self._layout, self._context = layout, context
        self._estimator = build_estimator(config, context)
        self._stored_flow = config.flow == "stored"
        self._halves_flow = config.flow == "dis" and max(self._size) >= DIS_HALVES_FROM
        self.flow_source = "stored" if self._stored_flow else self._estimator.name
        #: A checkpoint that lacks this fact goes on with the pixels of its fingerprint.
        self.antialiased = bool(not context.resumed_facts or context.resumed_facts.get(ANTIALIASED))
        self._bytes_by_key: dict[str, int] = {}

    def fill(self, splits: Mapping[Split, Sequence[Video]]) -> dict[Split, list[Stored]]:
        """All splits at once, so that a lack of room shows before any work is done."""
        groups = [group for videos in splits.values() for group in _groups(videos)]
        stored = iter(self._with_flows(self._decoded(groups)))
        return {split: list(islice(stored, len(videos))) for split, videos in splits.items()}

    def _decoded(self, groups: list[Sequence[Video]]) -> list[list[Stored]]:
        width, height = self._size
        files = ([file for video in group for file in video.files] for group in groups)
        versions = [(self.antialiased, stamps(each, self._context)) for each in files]
        made = self._entries(
            "frames",
            versions,
            groups,
            self._frames,
            lambda video: stated_frames(video) * (3 * width * height + self._flow_bytes),
            self._context.task.threads,
        )
        return [
            [
                Stored(video, about["count"], height, width, about["digest"], file, about["error"])
                for video, (file, about) in zip(group, islice(made, len(group)), strict=True)
            ]
            for group in groups
        ]

    def _with_flows(self, groups: list[list[Stored]]) -> Iterator[Stored]:
        versions = [
            (self.flow_source, [(each.digest, each.error) for each in group], self._flo(group))
            for group in groups
        ]
        made = self._entries(
            "flows", versions, groups, self._flows, lambda each: each.frames * self._flow_bytes
        )
        for each, (file, about) in zip(chain(*groups), made, strict=True):
            yield replace(
                each,
                digest=each.digest + (about["digest"] if self._stored_flow else ""),
                error=each.error or about["error"],
                flow_file=file,
                flow_halved=self._halves_flow,
            )

    @property
    def _flow_bytes(self) -> int:
        return (2 if self._halves_flow else 8) * math.prod(self._size)

    def _entries(
        self,
        kind: str,
        versions: Sequence[object],
        groups: Sequence[Sequence[T]],
        arrays: Callable[[T, int], Iterator[np.ndarray]],
        bytes_to_come: Callable[[T], int],
        threads: int = 0,
    ) -> Iterator[tuple[Path, dict[str, Any]]]:
        """A file of arrays for each member of each group, and what is known of it.

        Members are made side by side in `threads`, and `arrays` is given any that are left over.
        """
        context, cache = self._context, self._context.task.cache
        keys = [cache_key(f"video-{kind}", CACHE_VERSION, self._size, each) for each in versions]
        *starts, total = accumulate(map(len, groups), initial=0)

        def build(at: int, folder: Path) -> None:
            done, group = starts[at], groups[at]
            log.info("caching the %s of videos %d to %d", kind, done + 1, done + len(group))

            def write(number: int) -> dict[str, Any]:
                made = arrays(group[number], threads // len(group))
                return self._write(made, folder / str(number), done + number, total)

            index = list(prefetch(write, range(len(group)), threads))
            (folder / "index.json").write_text(json.dumps(index))

        def take(at: int) -> Path:
            folder = context.cached(keys[at], partial(build, at))
            self._bytes_by_key[keys[at]] = cache.size(keys[at])
            return folder

        # What is there is taken first, or making room might evict it.
        folders = {at: take(at) for at, key in enumerate(keys) if cache.size(key)}
        if missing := [
            each for at, group in enumerate(groups) if at not in folders for each in group
        ]:
            self._make_room(sum(context.each(bytes_to_come, missing)))
        for at in range(len(groups)):
            folder = folders.get(at) or take(at)
            for number, about in enumerate(json.loads((folder / "index.json").read_text())):
                yield folder / str(number), about

    def _make_room(self, size: int) -> None:
        cache = self._context.task.cache
        if (needed := size + sum(self._bytes_by_key.values())) > cache.limit_bytes:
            raise JobError(
                "cache_too_small",
                f"the videos' frames and flow take {needed / 1e9:.3g} GB, but the worker's cache "
                f"may hold {cache.limit_bytes / 1e9:.3g}; raise its TRAINDOCK_CACHE_GB, or use "
                "fewer videos or a smaller config.image_width and image_height",
            )
        cache.make_room(size, "the videos' frames and flow")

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

    def _frames(self, video: Video, threads: int) -> Iterator[np.ndarray]:
        refuse_twins(video)
        resize = resized if self.antialiased else cv2.resize
        yield from read_frames(video, threads, lambda frame: resize(frame, self._size))

    def _flows(self, stored: Stored, _threads: int) -> Iterator[np.ndarray]:
        if stored.error:
            return
        pairs = self._read_flows(stored) if self._stored_flow else self._estimator(stored.pixels)
        for pair in pairs:
            yield np.ascontiguousarray(halve(pair) if self._halves_flow else pair, np.float16)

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
