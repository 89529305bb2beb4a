"""Finding and reading users' files, and writing lists for them."""

import csv
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from trainers.errors import DataError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
START_CHARACTERS = 32_768
FOLDERS_REMEMBERED = 64
NUMBER = re.compile("([0-9]+)")


def is_clutter(name: str) -> bool:
    """Whether an operating system or a tool left this file or folder, not the user."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def require_dataset(dataset: Path | None) -> Path:
    if dataset is None:
        raise DataError("name a dataset: a registered name or an absolute path")
    return dataset


def require_images(dataset: Path) -> None:
    if next(walk_images(dataset), None) is None:
        raise DataError(f"the dataset holds no images ({', '.join(IMAGE_SUFFIXES)})")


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
            if is_image(name) and not is_clutter(name):
                yield name if prefix == "." else f"{prefix}/{name}"


def natural(name: str) -> list[str | int]:
    parts: list[Any] = NUMBER.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts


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


def locate(dataset: Path, name: str, key: str) -> Path:
    """What a setting names in a dataset, with or without the wrapper folder."""
    root = unwrap(dataset)
    if relative := inside(name):
        for start in root, dataset:
            if os.path.exists(found := Path(Finder(start)(relative))):
                return found if found.is_relative_to(root) else root
    raise DataError(
        f"the dataset holds no {name!r}; give a path relative to its folder", f"config.{key}"
    )


def plain(name: str) -> str:
    """What spellings of one file's name have in common."""
    return unicodedata.normalize("NFC", name).lower()


def shown(file: Path) -> str:
    """A file's name for a message. Each split's folder may hold a gt.txt."""
    return f"{file.parent.name}/{file.name}"


def _open_text(file: Path, errors: str) -> TextIO:
    """A text file in any Unicode encoding, with any line ending."""
    with open(file, "rb") as opened:
        encoding = json.detect_encoding(opened.read(4))
    return open(file, encoding=encoding, errors=errors)


def read_lines(file: Path) -> Iterator[str]:
    """The lines of a Unicode text file. Only CR and LF end a line: labels may hold the rest."""
    done = 0
    with _open_text(file, "surrogateescape") as opened:
        try:
            for line in opened:
                line.encode()  # Fails on an escaped byte, here where its line is known.
                yield line.removesuffix("\n")
                done += 1
        except UnicodeError:
            raise DataError(
                f"{shown(file)} line {done + 1} is not UTF-8; save the file as UTF-8"
            ) from None


def read_rows(file: Path, separator: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
    """A table's rows, each with the number of the line that it starts on."""
    lines = (f"{line}\n" for line in islice(read_lines(file), first_line - 1, None))
    # Strict, or one stray quote would swallow the rows after it.
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = first_line
    try:
        for cells in rows:
            yield number, cells
            number = first_line + rows.line_num
    except csv.Error as error:
        raise DataError(
            f"{shown(file)} line {number} has a stray quote ({error}); put the cell in quotes, "
            "and double those in it"
        ) from None


def read_json(file: Path, **options: Any) -> Any:
    """A label or a name that was typed as a number stays text, with all its digits."""
    try:
        return json.loads("\n".join(read_lines(file)), parse_int=str, parse_float=str, **options)
    except json.JSONDecodeError as error:
        raise DataError(f"{shown(file)} line {error.lineno} is not JSON: {error.msg}") from None
    except RecursionError:
        raise DataError(f"{shown(file)} is nested too deeply to be a list of names") from None


def read_start(file: Path) -> str:
    """Enough of any file to tell what kind it is."""
    with _open_text(file, "replace") as opened:
        return opened.read(START_CHARACTERS)


def write_json_lines(file: Path, rows: Iterable[dict[str, Any]]) -> int:
    """Not CSV, in which a spreadsheet would run `=A1` and turn `007` into 7. Returns the count."""
    count = 0
    # A file name that is not Unicode is written as a JSON escape.
    with open(file, "w", encoding="utf-8", errors="backslashreplace") as out:
        for row in rows:
            line = json.dumps(row, ensure_ascii=False)
            if "NaN" in line or "Infinity" in line:  # JSON has neither, so they become null.
                finite = json.loads(line, parse_constant=lambda _: None)
                line = json.dumps(finite, ensure_ascii=False)
            out.write(line + "\n")
            count += 1
    return count
