"""One split's clips: checked once, packed into the cache, and from then on mapped."""

import hashlib
import json
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainers.cache import cache_key
from trainers.engine.context import Context
from trainers.engine.stamps import stamp, stamps
from trainers.errors import DataError
from trainers.files import Finder, inside, read_lines, shown
from trainers.text_to_motion.captions import Caption, parse_line
from trainers.text_to_motion.features import map_array
from trainers.text_to_motion.layout import Layout
from trainers.text_to_motion.skeletons import LONGEST_CLIP, Skeleton

CACHE_VERSION = 2
FRAMES_FILE, INDEX_FILE = "frames.float32", "index.json"
MISSING = "missing file"


@dataclass(frozen=True)
class Item:
    """A clip with its captions, or the part of one that a caption with times describes."""

    id: str
    #: (frames, features)
    motion: np.ndarray
    captions: list[Caption]
    #: Of the whole clip's features, whatever it is called.
    mark: str = ""

    def caption(self, draw: float) -> Caption:
        return self.captions[int(draw * len(self.captions))]

    def window(self, frames: int, draw: float) -> np.ndarray:
        """At most so many frames in a row; `draw` in [0, 1) places them."""
        start = int(draw * (max(0, len(self.motion) - frames) + 1))
        return self.motion[start : start + frames]


class Skip(NamedTuple):
    id: str
    reason: str
    detail: str


@dataclass(frozen=True)
class Clips:
    items: list[Item]
    skips: list[Skip]
    digest: str


class ClipFiles:
    def __init__(self, layout: Layout) -> None:
        self._motions, self._texts = Finder(layout.motions), Finder(layout.texts)

    def of(self, id: str) -> tuple[str, ...]:
        """The motion's file and the captions'; none if they would lie outside the dataset."""
        name = inside(f"{id}.npy")
        return (self._motions(name), self._texts(f"{name[:-4]}.txt")) if name else ()


def read_clips(
    ids: list[str], files: ClipFiles, skeleton: Skeleton, fps: float, context: Context
) -> Clips:
    version = stamps([file for id in ids for file in files.of(id)], context)
    key = cache_key("motions", CACHE_VERSION, ids, version, skeleton.name, fps)
    folder = context.cached(
        key, lambda into: _Packer(files, skeleton, fps).pack(ids, into, context)
    )
    index, items = json.loads((folder / INDEX_FILE).read_bytes()), []
    if index["items"]:
        frames = np.asarray(np.memmap(folder / FRAMES_FILE, np.float32, "r"))
        frames = frames.reshape(-1, skeleton.features)
        items = [
            Item(id, frames[start:stop], [Caption(*each) for each in captions], mark)
            for (id, start, stop, captions), mark in zip(
                index["items"], index["marks"], strict=True
            )
        ]
    return Clips(items, [Skip(*each) for each in index["skips"]], index["digest"])


class _Unusable(Exception):
    """With a reason and its details."""


class _Packer:
    def __init__(self, files: ClipFiles, skeleton: Skeleton, fps: float) -> None:
        self._files, self._skeleton, self._fps = files, skeleton, fps
        self._skips: list[Skip] = []

    def pack(self, ids: list[str], folder: Path, context: Context) -> None:
        items, marks, offset, digest = [], [], 0, hashlib.sha256()
        with open(folder / FRAMES_FILE, "wb") as out:
            for done, id in enumerate(ids):
                context.advance(done, len(ids))
                try:
                    motion, parts = self._read(id)
                except _Unusable as error:
                    self._skips.append(Skip(id, *error.args))
                    continue
                items += [(id, offset + at.start, offset + at.stop, each) for at, each in parts]
                marks += [f"{zlib.crc32(motion.data):08x}{len(motion):02x}"] * len(parts)
                offset += len(motion)
                out.write(motion.data)
                digest.update(motion.data)
        digest.update(json.dumps(items).encode())
        index = {"items": items, "skips": self._skips, "digest": digest.hexdigest()[:12]}
        (folder / INDEX_FILE).write_text(json.dumps(index | {"marks": marks}))

    def _read(self, id: str) -> tuple[np.ndarray, list[tuple[range, list[Caption]]]]:
        if not (files := self._files.of(id)):
            raise _Unusable("outside the dataset", "an id names files in its folders")
        motion_file, text_file = map(Path, files)
        for file in motion_file, text_file:
            if stamp(str(file)) is None:
                raise _Unusable(MISSING, f"there is no {shown(file)}")
        try:
            motion = self._motion(motion_file)
            lines = list(read_lines(text_file))
        except (DataError, PermissionError) as error:
            raise _Unusable("unreadable", str(error)) from None
        if not any(map(str.strip, lines)):
            raise _Unusable("no caption", f"{shown(text_file)} is empty")
        return motion, list(self._parts(id, lines, len(motion)))

    def _motion(self, file: Path) -> np.ndarray:
        array, width = map_array(file), self._skeleton.features
        if array is None:
            raise _Unusable("unreadable", f"{shown(file)} is no NumPy array of numbers")
        if array.shape[1:] != (width,):
            raise _Unusable("wrong width", f"its shape is {array.shape}, not (frames, {width})")
        if problem := self._length_problem(len(array)):
            raise _Unusable(*problem)
        with np.errstate(over="ignore"):
            motion = np.ascontiguousarray(array, np.float32)
        if not (finite := np.isfinite(motion).all(1)).all():
            raise _Unusable("not finite", f"frame {finite.argmin()} holds NaN or infinity")
        return motion

    def _length_problem(self, frames: int) -> tuple[str, str] | None:
        shortest = self._skeleton.shortest_clip
        if shortest <= frames <= LONGEST_CLIP:
            return None
        reason = "too short" if frames < shortest else "too long"
        return reason, f"{frames} frames, not {shortest} to {LONGEST_CLIP}"

    def _parts(
        self, id: str, lines: list[str], frames: int
    ) -> Iterator[tuple[range, list[Caption]]]:
        whole = []
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                caption, start, end = parse_line(line)
            except ValueError as error:
                self._skips.append(Skip(id, "malformed line", f"line {number}: {error}"))
                continue
            part = range(frames)[math.floor(start * self._fps) : math.floor(end * self._fps)]
            if start == end == 0:
                whole.append(caption)
            elif problem := self._length_problem(len(part)):
                self._skips.append(Skip(id, f"part {problem[0]}", f"line {number}: {problem[1]}"))
            else:
                yield part, [caption]
        if whole:
            yield range(frames), whole
