"""What can be told of any dataset's folder: its splits, its files, and whether they changed."""

import hashlib
import os
import re
from collections import defaultdict
from pathlib import Path

from trainers.cache import cache_key
from trainers.config import Split
from trainers.engine.context import Context
from trainers.engine.stamps import stamp, stamps
from trainers.errors import DataError
from trainers.files import is_clutter, natural

#: Part of the cache's key: raise it when the digest changes.
CACHE_VERSION = 1
SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}
#: Merely reading a dataset writes these.
BY_PRODUCTS = "lock.mdb", ".lock", ".pyc"


def find_splits(folder: Path) -> dict[Split, Path]:
    """Subfolders named for splits. A lone `train` beside `bus` and `car` is a class."""
    folders = sorted(p for p in folder.iterdir() if p.is_dir() and not is_clutter(p.name))
    alike = defaultdict(list)  # Such as `training_set` and `test_set`, by the rest of the name.
    for each in folders:
        words = re.findall(r"[^\W\d_]+|\d+", each.name.lower())
        if len(named := [word for word in words if word in SPLITS]) == 1:
            alike[tuple(word for word in words if word not in named)].append((named[0], each))
    found: dict[Split, Path] = {}
    for word, each in max(alike.get((), []), *alike.values(), [], key=len):
        if found.setdefault(split := SPLITS[word], each) != each:
            raise DataError(f"both {found[split].name} and {each.name} are {split} data; keep one")
    return found if len(found) > 1 or (() in alike and len(folders) == 1) else {"train": folder}


def list_files(folder: Path) -> list[str]:
    """Relative to the folder, and through links, as torchvision's datasets go."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted((name for name in folders if not is_clutter(name)), key=natural)
        prefix = "" if parent == str(folder) else f"{os.path.relpath(parent, folder)}/"
        files += [prefix + name for name in sorted(names, key=natural) if not is_clutter(name)]
    return files


def fingerprint(folder: Path, context: Context) -> dict[str, str]:
    """Of names and contents, so it survives copying. Files are read again only after a change."""
    names = [name for name in list_files(folder) if not name.endswith(BY_PRODUCTS)]

    def digest_of(name: str) -> bytes:
        if not stamp(path := f"{folder}/{name}"):  # A pipe, or a link to nothing.
            return b""
        with open(path, "rb") as file:
            return os.fsencode(name) + hashlib.file_digest(file, "sha256").digest()

    def build(into: Path) -> None:
        digest = hashlib.sha256(b"".join(context.each(digest_of, names)))
        (into / "digest").write_text(digest.hexdigest()[:16])

    state = stamps([f"{folder}/{name}" for name in names], context)
    entry = context.cached(cache_key("fingerprint", CACHE_VERSION, state), build)
    return {"files": f"{len(names)} files, {(entry / 'digest').read_text()}"}
