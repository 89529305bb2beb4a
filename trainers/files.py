"""Finding and reading users' files, and writing lists for them."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from trainers.errors import DataError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
START_CHARACTERS = 32_768
FOLDERS_REMEMBERED = 64


def is_clutter(name: str) -> bool:
    """Whether an operating system or a tool left this file or folder, not the user."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def unwrap(folder: Path) -> Path:
    """Step into a folder that holds nothing but one other folder, as archives often do."""
    while True:
        with os.scandir(folder) as listing:
            entries = (entry for entry in listing if not is_clutter(entry.name))
            first, second = next(entries, None), next(entries, None)
        if first is None or second is not None or not first.is_dir(follow_symlinks=False):
            return folder
        folder /= first.name


def walk_images(folder: Path) -> Iterator[str]:
    """The images below a folder, relative to it, with 2.png before 10.png."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted((name for name in folders if not is_clutter(name)), key=natural)
        prefix = os.path.relpath(parent, folder)
        for name in sorted(names, key=natural):
            if name.lower().endswith(IMAGE_SUFFIXES) and not is_clutter(name):
                yield name if prefix == "." else f"{prefix}/{name}"


def natural(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def inside(name: str) -> str | None:
    """A relative path as typed on any system, made plain; None if it leaves its folder."""
    path = os.path.normpath(name.replace("\\", "/"))
    return None if re.match(r"/|\.\.(/|$)|[A-Za-z]:/", path) or "\0" in path else path


class Finder:
    """Finds files as Windows and macOS do, where letter case and accents' encoding don't count."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._listing = lru_cache(FOLDERS_REMEMBERED)(self._list)

    def __call__(self, name: str) -> str:
        """The path of a name below the root; as it was spelt, if nothing matches."""
        if os.path.exists(exact := f"{self._root}/{name}"):
            return exact
        path = self._root
        for part in name.split("/"):
            if not os.path.exists(f"{path}/{part}"):
                matches = self._listing(path).get(plain(part), [])
                if len(matches) != 1:
                    return exact
                (part,) = matches
            path = f"{path}/{part}"
        return path

    @staticmethod
    def _list(folder: str) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        with suppress(OSError):
            for name in os.listdir(folder):
                names.setdefault(plain(name), []).append(name)
        return names


def plain(name: str) -> str:
    """What spellings of one file's name have in common."""
    return unicodedata.normalize("NFC", name).lower()


def shown(file: Path) -> str:
    """A file's name for a message. Each split's folder may hold a gt.txt."""
    return f"{file.parent.name}/{file.name}"


def open_text(file: Path, errors: str = "surrogateescape") -> TextIO:
    """A text file in any Unicode encoding, with any line ending."""
    with open(file, "rb") as opened:
        encoding = json.detect_encoding(opened.read(4))
    return open(file, encoding=encoding, errors=errors)


def read_lines(file: Path) -> Iterator[str]:
    """The lines of a Unicode text file. Only CR and LF end a line: labels may hold the rest."""
    done = 0
    with open_text(file) as opened:
        try:
            for line in opened:
                line.encode()  # Fails on an escaped byte, here where its line is known.
                yield line.removesuffix("\n")
                done += 1
        except UnicodeError:
            raise DataError(
                f"{shown(file)} line {done + 1} is not UTF-8; save the file as UTF-8"
            ) from None


def read_start(file: Path) -> str:
    """Enough of any file to tell what kind it is."""
    with open_text(file, "replace") as opened:
        return opened.read(START_CHARACTERS)


def write_json_lines(file: Path, rows: Iterable[dict[str, Any]]) -> int:
    """Not CSV, in which a spreadsheet would run `=A1` and turn `007` into 7. Returns the count."""
    count = 0
    # A file name that is not Unicode is written as a JSON escape.
    with open(file, "w", encoding="utf-8", errors="backslashreplace") as out:
        for row in rows:
            out.write(json.dumps(row, ensure_ascii=False) + "\n")
            count += 1
    return count
