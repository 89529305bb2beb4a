"""Where the paths in a label file start from. Every tool has its own habit."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from trainers.errors import DataError
from trainers.files import Finder, is_clutter
from trainers.text_recognition.formats.entries import Entry, Flaw
from trainers.text_recognition.search import Origin, split_in

NAMES_TRIED = 32
FOLDERS_TRIED = 200


def resolve(name: str, start: str, root: str) -> str | None:
    """A path as typed on any system, made relative to `root`; None if it leaves it."""
    name = name.replace("\\", "/")
    path = os.path.normpath(name if name.startswith("/") else f"{start}/{name}")
    stays = path.startswith(f"{root}/") and "\0" not in name
    return path[len(root) + 1 :] if stays else None


def first_names(entries: Iterable[Entry | Flaw]) -> list[str]:
    return list(islice((each[1][0] for each in entries if not isinstance(each, Flaw)), NAMES_TRIED))


def find_image_root(origin: Origin, names: list[str], root: Path) -> Path:
    """The list's folder or one above it; failing that, a folder in those, such as images/."""
    find = Finder(root)

    def hits(folder: Path) -> int:
        start, top = os.path.abspath(folder), os.path.abspath(root)
        return sum(os.path.isfile(find(path)) for n in names if (path := resolve(n, start, top)))

    above = [folder for folder in origin.path.parents if folder.is_relative_to(root)]
    # From the dataset's parent, paths start with the dataset's own name.
    nearest = max([*above, root / ".."], key=hits)
    if 2 * hits(nearest) > len(names):
        return nearest

    own = next(filter(None, map(split_in, reversed(origin.path.relative_to(root).parts))), None)
    near = [each for folder in above for each in _folders(folder)][:FOLDERS_TRIED]
    deeper = [each for folder in near for each in _folders(folder, FOLDERS_TRIED)]
    found = {each: hits(each) for each in near + deeper[:FOLDERS_TRIED]}
    most = max(found.values(), default=0)
    if most <= hits(nearest):
        return nearest
    best = [folder for folder, count in found.items() if count == most]
    # Splits often number their images alike, so the first names fit several folders.
    for clue in (
        lambda folder: folder.is_relative_to(origin.path.parent),
        lambda folder: own in map(split_in, folder.relative_to(root).parts) and own,
    ):
        best = list(filter(clue, best)) or best
    if len(best) > 1:
        choices = " or ".join(str(folder.relative_to(root)) for folder in best[:4])
        raise DataError(
            f"the images of {origin.path.name} could be in {choices}; name the list as a source "
            "in the config, with an image_root"
        )
    return best[0]


def _folders(folder: Path, entries_read: int | None = None) -> list[Path]:
    with os.scandir(folder) as entries:
        some = islice(entries, entries_read)
        return sorted(Path(e.path) for e in some if e.is_dir() and not is_clutter(e.name))
