"""What a file of weights holds, found without torch and without running any of it."""

import json
import pickletools
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from safetensors import SafetensorError, safe_open

from trainers.errors import JobError

FORMAT_VERSION = 1
#: How torch.save began its files before it wrote zips: a pickled magic number.
LEGACY_START = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
LEGACY_PICKLES = 4
MAX_PICKLE_BYTES = 2**25
DAMAGED = ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error


def read_about(file: Path) -> dict[str, Any] | None:
    """The JSON in a checkpoint's file; None for anything that traindock did not write."""
    metadata: dict[str, str] = {}
    if is_safetensors(file):
        with safe_open(file, "np") as opened:
            metadata = opened.metadata() or {}
    if "traindock_format" not in metadata:
        return None
    if int(metadata["traindock_format"]) > FORMAT_VERSION:
        raise JobError("newer_format", "a newer traindock wrote this checkpoint; upgrade this one")
    about: dict[str, Any] = json.loads(metadata["traindock"])
    return about


def is_safetensors(file: Path) -> bool:
    with suppress(SafetensorError):
        if file.is_file():
            with safe_open(file, "np"):
                return True
    return False


def is_torch_file(file: Path) -> bool:
    with suppress(*DAMAGED):
        return any(True for _ in _pickles(file))
    return False


def tensor_names(file: Path) -> set[str]:
    """A safetensors file's keys, or all text in a torch file: its keys at any depth, and more."""
    if is_safetensors(file):
        with safe_open(file, "np") as opened:
            return set(opened.keys())
    names: set[str] = set()
    with suppress(*DAMAGED):
        for pickle in _pickles(file):
            names.update(text for _, text, _ in pickletools.genops(pickle) if isinstance(text, str))
    return names


def _pickles(file: Path) -> Iterator[IO[bytes]]:
    if not file.is_file():
        return
    with open(file, "rb") as opened:
        start = opened.read(len(LEGACY_START))
        opened.seek(0)
        if start == LEGACY_START:
            # One after the other: the magic number, a version, the system and the object.
            yield from [opened] * LEGACY_PICKLES
        elif start.startswith(b"PK") and zipfile.is_zipfile(opened):
            with zipfile.ZipFile(opened) as archive:
                for entry in archive.infolist():
                    if entry.filename.endswith("/data.pkl") and entry.file_size < MAX_PICKLE_BYTES:
                        yield archive.open(entry)
