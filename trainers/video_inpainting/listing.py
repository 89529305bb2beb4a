"""Finding videos, as files or as folders of frames, by names alone."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from trainers.errors import DataError
from trainers.files import IMAGE_SUFFIXES, is_clutter, natural, plain

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi"),
    *(".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".flv"),
)
_MASK_WORD = re.compile(r"(masks?|annotations?)(?![a-z])")
#: masks, Annotations_480p or tennis_mask; but not a video called "man with mask".
_MASK_FOLDER = re.compile(r"masks|annotation|(^|[_-])mask(?![a-z])")
#: The video in bear/frames/ is called bear.
_NAMELESS = re.compile(r"frames?|images?|imgs?|img1|rgb", re.IGNORECASE)


@dataclass(frozen=True)
class Video:
    """A video file, or images in a folder. It may hold masks as well as pictures."""

    root: Path
    #: Of the file or the folder, from the root.
    path: PurePath
    #: In order; none for a video file.
    images: tuple[str, ...] = ()
    #: Images beside them that are not part of the sequence.
    strays: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """What lists, masks and stored flows call it."""
        if not self.images:
            return self.path.stem
        nameless = self.path.parent.name and _NAMELESS.fullmatch(self.path.name)
        return self.path.parent.name if nameless else (self.root / self.path).name

    @property
    def files(self) -> list[str]:
        place = str(self.root / self.path)
        return [f"{place}/{name}" for name in self.images] or [place]

    def shown(self, frame: int) -> str:
        """A frame's place, for a message."""
        return str(self.path / self.images[frame]) if self.images else f"{self} frame {frame + 1}"

    def stem(self, frame: int) -> str:
        return PurePath(self.images[frame]).stem if self.images else f"{frame:05d}"

    def __str__(self) -> str:
        return str(self.path) if self.path.parts else self.root.name


@dataclass(frozen=True)
class Folder:
    root: Path
    path: PurePath
    #: Its files, with 2.jpg before 10.jpg.
    names: Sequence[str]

    @property
    def holds_masks(self) -> bool:
        return is_named_masks(self.path)

    def having(self, *suffixes: str) -> list[str]:
        return [name for name in self.names if name.lower().endswith(suffixes)]

    def video_files(self) -> list[Video]:
        return [Video(self.root, self.path / name) for name in self.having(*VIDEO_SUFFIXES)]

    def sequences(self) -> tuple[list[Video], list[Video]]:
        """Its images as pictures and as masks: a sequence of each, or none."""
        images = self.having(*IMAGE_SUFFIXES)
        if self.holds_masks:
            return [], self._sequence(images)
        masks = {name for name in images if speaks_of_masks(name)}
        return (
            self._sequence([name for name in images if name not in masks]),
            self._sequence([name for name in images if name in masks]),
        )

    def _sequence(self, images: list[str]) -> list[Video]:
        """Where most names differ only in their numbers, the others are strays."""
        if not images:
            return []
        shapes = [re.sub(r"[0-9]+", "0", plain(name.rpartition(".")[0])) for name in images]
        ((usual, count),) = Counter(shapes).most_common(1)
        odd = [2 * count > len(images) and shape != usual for shape in shapes]
        frames = tuple(name for name, stray in zip(images, odd, strict=True) if not stray)
        strays = tuple(name for name, stray in zip(images, odd, strict=True) if stray)
        return [Video(self.root, self.path, frames, strays)]


def is_named_masks(path: PurePath) -> bool:
    return any(_MASK_FOLDER.search(part.lower()) for part in path.parts)


def speaks_of_masks(name: str) -> bool:
    return bool(_MASK_WORD.search(name.lower()))


def walk(root: Path) -> Iterator[Folder]:
    """It follows links, from which splits are often made, but not in circles."""
    trails: dict[Path, tuple[Path, ...]] = {}
    for parent, folders, names in os.walk(root, followlinks=True):
        trail, here = trails.get(Path(parent).parent, ()), Path(parent).resolve()
        if any(earlier.is_relative_to(here) for earlier in trail):
            folders.clear()
            continue
        trails[Path(parent)] = *trail, here
        folders[:] = sorted((name for name in folders if not is_clutter(name)), key=natural)
        kept = sorted((name for name in names if not is_clutter(name)), key=_in_any_case)
        yield Folder(root, Path(parent).relative_to(root), kept)


def _in_any_case(name: str) -> list[str | int]:
    return natural(name.lower())


def refuse_twins(video: Video) -> None:
    """00001.jpg beside 00001.png is a frame and its mask, or one frame twice."""
    stems = [video.stem(frame) for frame in range(len(video.images))]
    for frame in range(1, len(stems)):
        if stems[frame] == stems[frame - 1]:
            raise DataError(
                f"{video.shown(frame - 1)} and {video.images[frame]} are both frame "
                f"{stems[frame]}; remove one kind, or move masks into a folder called masks"
            )
