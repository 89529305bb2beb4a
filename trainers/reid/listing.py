"""Images with their identities and cameras, as a dataset's folders and lists give them."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Literal, NamedTuple

from trainers.errors import DataError
from trainers.files import inside, is_clutter, plain, read_lines, walk_images

#: `unsplit` is all of a dataset that does not say what is for training.
Role = Literal["train", "validation", "query", "gallery", "unsplit"]

ROLES: dict[str, Role] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "query": "query",
    "queries": "query",
    "probe": "query",
    "gallery": "gallery",
    "test": "gallery",
}
#: A column with gaps is often saved as decimals.
JUNK = re.compile(r"-1(\.0+)?")
#: The identity of Market-1501's images that show nobody. They stay in a gallery and never match.
DISTRACTOR = "(distractor)"
#: The identity, the camera, and a sequence that only Market-1501 names.
BENCHMARK_NAME = re.compile(r"(-1|[0-9]+)_c([0-9]+)(s[0-9])?(?![^\W_])", re.IGNORECASE)


class Entry(NamedTuple):
    #: Relative to the layout's root.
    file: str
    identity: str
    camera: str | None = None

    @property
    def view(self) -> str:
        """Images of one identity match only across views. With no camera, each file is one."""
        return self.file if self.camera is None else self.camera


@dataclass
class Listing:
    name: str
    entries: list[Entry] = field(default_factory=list)
    #: The reason, and where and what, for each image that is left out.
    skipped: list[tuple[str, str]] = field(default_factory=list)

    def add(self, entry: Entry) -> None:
        if JUNK.fullmatch(entry.identity):
            self.skipped.append(("junk", entry.file))
        else:
            self.entries.append(entry)

    def add_listed(self, entry: Entry, where: str, folder: str = ".") -> None:
        """For a path that someone typed, which starts from `folder`."""
        if relative := inside(entry.file):
            self.add(entry._replace(file=os.path.normpath(f"{folder}/{relative}")))
        else:
            self.skipped.append(("outside the dataset", f"{where}: {entry.file!r}"))


@lru_cache(4096)
def simplest(name: str) -> str:
    """What spellings of one identity or camera have in common: 007 and 7, Ann and ann."""
    number = re.fullmatch(r"([0-9]+)(\.0+)?", name)
    return (number[1].lstrip("0") or "0") if number else plain(name)


def list_folder(root: Path, folder: str, *, is_benchmark: bool) -> Listing:
    """Subfolders are identities, unless a benchmark's file names say otherwise.

    Elsewhere, names like a benchmark's give the cameras if all files have them.
    """
    listing = Listing(folder or root.name)
    named = {name: BENCHMARK_NAME.match(name.rpartition("/")[2]) for name in _images(root / folder)}
    are_all_named = all(named.values())
    numbers: dict[str, str] = {}
    for name, match in named.items():
        file = f"{folder}/{name}" if folder else name
        subfolder = name.partition("/")[0] if "/" in name and not (is_benchmark and match) else None
        if match and (are_all_named or not subfolder):
            identity = simplest(match[1])
            if subfolder and numbers.setdefault(subfolder, identity) != identity:
                raise DataError(
                    f"{file} has another identity in its name than other images in {subfolder}/; "
                    "give each identity one folder, or none, or list the images in a CSV file"
                )
            if subfolder and simplest(subfolder) != identity:
                identity = subfolder
            elif identity == "0" and match[3]:
                identity = DISTRACTOR
            listing.add(Entry(file, identity, simplest(match[2])))
        elif subfolder:
            listing.add(Entry(file, subfolder))
        else:
            listing.skipped.append(("with no identity", file))
    return listing


def _images(folder: Path) -> Iterator[str]:
    """An identity's folder may be a link, which a walk passes over."""
    yield from walk_images(folder)
    with os.scandir(folder) as children:
        links = [each.name for each in children if each.is_symlink() and each.is_dir()]
    for link in sorted(filterfalse(is_clutter, links)):
        yield from (f"{link}/{name}" for name in walk_images(folder / link))


def list_msmt(files: list[Path], folder: str) -> Listing:
    """MSMT17's lists. Training and test identities are both numbered from 0."""
    listing = Listing(", ".join(file.name for file in files))
    side = "train" if "train" in folder.lower() else "test"
    for file in files:
        for number, line in enumerate(read_lines(file), 1):
            where = f"{file.name} line {number}"
            if match := re.fullmatch(r"\s*(\S+)\s+([0-9]+)\s*", line):
                fields = re.split(r"[/\\]", match[1])[-1].split("_")
                if len(fields) < 4 or not fields[2].isdigit():
                    raise DataError(f"{where}: {match[1]!r} has no camera as its third field")
                entry = Entry(match[1], f"{side} {simplest(match[2])}", simplest(fields[2]))
                listing.add_listed(entry, where, folder)
            elif line.strip():
                listing.skipped.append(("malformed", f"{where}: {line[:100]!r}"))
    return listing
