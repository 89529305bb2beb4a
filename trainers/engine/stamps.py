"""Noticing that files have changed, without reading them."""

import hashlib
import os
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from trainers.engine.context import Context
from trainers.files import Finder

FILES_PER_TASK = 256


def stamp(file: str) -> tuple[int, int, int] | None:
    """What changes when a file does; None unless it is an ordinary file."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    # The change time catches an edit that kept the size and put the old date back.
    changes = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return changes if stat.S_ISREG(status.st_mode) else None


def stamps(files: Sequence[str], context: Context, look: Callable[[str], object] = stamp) -> str:
    """A digest that changes when any of the files does."""
    digest = hashlib.sha256()
    for at in range(0, len(files), FILES_PER_TASK):
        chunk = files[at : at + FILES_PER_TASK]
        digest.update(ascii([(file, look(file)) for file in chunk]).encode())
        context.advance(at, len(files))
    return digest.hexdigest()


def find_stamped(root: Path, names: Sequence[str], context: Context) -> tuple[list[str], str]:
    """What a Finder makes of the names, and those files' `stamps`, with one look at each."""
    find, start, files = Finder(root), f"{root}/", []

    def look(name: str) -> object:
        found = stamp(file := start + name) or stamp(file := find(name))
        files.append(file)
        return found

    return files, start + stamps(names, context, look)
