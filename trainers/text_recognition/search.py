"""Looking through a dataset for labels, without listing folders that hold only its images."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trainers.config import Split
from trainers.errors import DataError
from trainers.files import IMAGE_SUFFIXES, is_clutter, plain
from trainers.text_recognition.formats.database import DATA_FILE
from trainers.text_recognition.formats.dialect import sniff
from trainers.text_recognition.formats.dictionary import is_dictionary
from trainers.text_recognition.formats.doctr import is_label_object
from trainers.text_recognition.formats.sidecars import IMAGE_FOLDERS, LABEL_FOLDERS, label_names

SPLIT_WORDS: dict[Split, set[str]] = {
    "train": {"train", "training"},
    "validation": {"val", "valid", "validation", "dev", "eval"},
    "test": {"test", "testing", "evaluation"},
}
LIST_SUFFIXES = ".txt", ".tsv", ".csv", ".tab", ".lst"
#: ICDAR's coords.txt has a list's form, and a README may quote one.
NEVER_LABELS = re.compile(r"(?i)readme|licen[cs]e|coords")
MAX_DEPTH = 6
MAX_ENTRIES = 2_000_000
MAX_TEXT_FILES = 1000
IMAGES_SAMPLED = 500


@dataclass(frozen=True)
class Origin:
    """Where one source's labels are."""

    kind: Literal["lmdb", "list", "json", "sidecars"]
    path: Path
    #: The folder that its images' names start from, if that is known.
    images: Path | None = None

    @classmethod
    def of_file(cls, file: Path, images: Path | None = None) -> "Origin":
        if file.name == DATA_FILE:
            return cls("lmdb", file.parent)
        return cls("json" if file.suffix.lower() == ".json" else "list", file, images)

    @property
    def is_file(self) -> bool:
        return self.kind in ("list", "json")


def split_in(name: str) -> Split | None:
    """The split that a name speaks of. `trainval` and `train_test` are for none alone."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = [re.sub("(set|data|list)$", "", word) for word in words]
    splits = [split for split, known in SPLIT_WORDS.items() if known.intersection(words)]
    return splits[0] if len(splits) == 1 else None


@dataclass(frozen=True)
class Listing:
    folders: list[Path]
    images: list[str]
    others: list[str]


class Search:
    def __init__(self) -> None:
        self._listings: dict[Path, Listing] = {}
        self._entries = self._text_files = 0

    def listing(self, folder: Path) -> Listing:
        if folder not in self._listings:
            found = self._listings[folder] = Listing([], [], [])
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._entries += 1
                    if self._entries > MAX_ENTRIES:
                        raise _too_many("files")
                    if is_clutter(name := entry.name):
                        continue
                    if name.lower().endswith(IMAGE_SUFFIXES):
                        found.images.append(name)
                    elif entry.is_dir():
                        found.folders.append(folder / name)
                    elif entry.is_file():
                        found.others.append(name)
            found.folders.sort()
        return self._listings[folder]

    def dictionaries(self, folder: Path) -> list[Path]:
        listing = self.listing(folder)
        files = [] if _has_sidecars(listing) else sorted(listing.others)
        return [folder / name for name in files if is_dictionary(folder / name)]

    def origins(self, folder: Path, depth: int = 0) -> Iterator[Origin]:
        if (folder / DATA_FILE).is_file():
            yield Origin("lmdb", folder)
            return
        listing = self.listing(folder)
        folders = listing.folders
        beside = _has_sidecars(listing)
        if files := self._label_files(folder, listing, beside):
            yield from map(Origin.of_file, files)
            # The folders around a list hold its images, unless they are for another split.
            covered = {None, *(split_in(file.stem) for file in files)}
            folders = [each for each in folders if split_in(each.name) not in covered]
        elif beside:
            yield Origin("sidecars", folder, folder)
        elif apart := self._sidecar_folders(folders):
            yield from self._by_split(*apart)
            folders = [each for each in folders if each not in apart]
        elif any(each.name.lower() in LABEL_FOLDERS for each in folders):
            folders = [each for each in folders if each.name.lower() not in IMAGE_FOLDERS]
        if depth < MAX_DEPTH:
            for each in folders:
                yield from self.origins(each, depth + 1)

    def _label_files(self, folder: Path, listing: Listing, beside: bool) -> list[Path]:
        names = listing.others
        if beside:
            paired = {name for image in listing.images for name in label_names(plain(image))}
            names = [name for name in names if plain(name) not in paired]
        files = [
            folder / name
            for name in names
            if name.lower().endswith((*LIST_SUFFIXES, ".json")) and not NEVER_LABELS.match(name)
        ]
        self._text_files += len(files)
        if self._text_files > MAX_TEXT_FILES:
            raise _too_many("text files")
        return sorted(
            file
            for file in files
            if (is_label_object if file.suffix.lower() == ".json" else sniff)(file)
        )

    def _sidecar_folders(self, folders: list[Path]) -> tuple[Path, Path] | None:
        images = [each for each in folders if each.name.lower() in IMAGE_FOLDERS]
        labels = [each for each in folders if each.name.lower() in LABEL_FOLDERS]
        if len(images) == len(labels) == 1 and not _starts_with_a_list(labels[0]):
            return images[0], labels[0]
        return None

    def _by_split(self, images: Path, labels: Path) -> Iterator[Origin]:
        """Such as images/train with labels/train."""
        with os.scandir(labels) as entries:
            first = next((entry for entry in entries if not is_clutter(entry.name)), None)
        below = self.listing(labels).folders if first and first.is_dir() else []
        if any(split_in(each.name) for each in below):
            yield from (Origin("sidecars", each, images / each.name) for each in below)
        else:
            yield Origin("sidecars", labels, images)


def _has_sidecars(listing: Listing) -> bool:
    """Whether a good part of the folder's images have a label file beside them."""
    if 4 * len(listing.others) < len(listing.images):
        return False
    others = set(map(plain, listing.others))
    sampled = listing.images[:: 1 + len(listing.images) // IMAGES_SAMPLED]
    paired = sum(not others.isdisjoint(label_names(plain(image))) for image in sampled)
    return 4 * paired > len(sampled)


def _starts_with_a_list(folder: Path) -> bool:
    """A folder called labels holds either a few lists, or a file for each image."""
    with os.scandir(folder) as entries:
        few = [Path(entry.path) for entry, _ in zip(entries, range(20), strict=False)]
    return any(file.is_file() and (sniff(file) or is_label_object(file)) for file in few)


def _too_many(what: str) -> DataError:
    return DataError(
        f"the dataset has too many {what} to search for labels; name them in config.train_sources, "
        "validation_sources and test_sources ([] for none), and set config.dictionary",
        "config.train_sources",
    )
