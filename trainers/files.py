"""Finding and reading the files of users' datasets."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from trainers.errors import DataError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")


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
        folders[:] = sorted((name for name in folders if not is_clutter(name)), key=_natural)
        prefix = os.path.relpath(parent, folder)
        for name in sorted(names, key=_natural):
            if name.lower().endswith(IMAGE_SUFFIXES) and not is_clutter(name):
                yield name if prefix == "." else f"{prefix}/{name}"


def _natural(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def inside(name: str) -> str | None:
    """A relative path as typed on any system, made plain; None if it leaves its folder."""
    path = os.path.normpath(name.replace("\\", "/"))
    return None if re.match(r"/|\.\.(/|$)|[A-Za-z]:/", path) or "\0" in path else path


def read_lines(file: Path) -> list[str]:
    """The lines of a Unicode text file. Only CR and LF end a line: labels may hold the rest."""
    data = file.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{file.name} line {line} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
