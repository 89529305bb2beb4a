"""Local files as a request's body. A folder is packed as it is sent, with no copy on the disk."""

import hashlib
import os
import re
import stat
import tarfile
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from traindock.errors import TraindockError
from traindock.types import OnProgress

CHUNK_BYTES = 2**20
ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
CLUTTER = "__macosx", "__pycache__", "thumbs.db", "desktop.ini"


@dataclass(frozen=True)
class _File:
    path: str
    name: str
    size: int
    modified: int

    def read(self) -> Iterator[bytes]:
        with open(self.path, "rb", buffering=0) as opened:
            left = self.size
            while left and (chunk := opened.read(min(left, CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
            now = os.fstat(opened.fileno())
        if left or (now.st_size, now.st_mtime_ns) != (self.size, self.modified):
            raise TraindockError(f"{self.path} changed while it was read; try again")

    def header(self) -> bytes:
        info = tarfile.TarInfo(self.name)
        info.size = self.size
        return info.tobuf(encoding="utf-8")


def _walk(path: str, name: str, above: frozenset[tuple[int, int]] = frozenset()) -> Iterator[_File]:
    """Links are followed, since the server takes none and could not see what they point to."""
    found = os.stat(path)
    identity = found.st_dev, found.st_ino
    if stat.S_ISREG(found.st_mode):
        yield _File(path, name, found.st_size, found.st_mtime_ns)
    elif not stat.S_ISDIR(found.st_mode):
        raise TraindockError(f"{path} is neither a file nor a folder, so it cannot be uploaded")
    elif identity in above:
        raise TraindockError(f"{path} links to a folder that holds it; remove the link")
    else:
        inside = above | {identity}
        for entry in sorted(os.listdir(path)):
            if not entry.startswith(".") and entry.lower() not in CLUTTER:
                yield from _walk(f"{path}/{entry}", f"{name}/{entry}".lstrip("/"), inside)


class Upload:
    """One file as it is; or as a tar, what one folder holds, or several files and folders."""

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        on_progress: OnProgress | None,
        *,
        always_pack: bool = False,
    ) -> None:
        sources = [os.path.abspath(Path(path).expanduser()) for path in paths]
        names = [os.path.basename(source) for source in sources]
        self._title, self._on_progress = ARCHIVE.sub("", names[0]), on_progress
        lone_folder = len(sources) == 1 and os.path.isdir(sources[0])
        self._packed = always_pack or lone_folder or len(sources) > 1
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise TraindockError(f"two files are named {twice[0]}; give the folder that holds both")
        self._files = [
            file
            for source, name in zip(sources, names, strict=True)
            for file in _walk(source, "" if lone_folder else name)
        ]
        if not self._files:
            raise TraindockError(f"{sources[0]} holds no files")

    def name_by_content(self) -> str:
        """The same for the same files under the same name, whenever they were written."""
        digest, count = hashlib.sha256(), self._counter("reading")
        for file in self._files:
            digest.update(b"%s\0%d\0" % (os.fsencode(file.name), file.size))
            for chunk in file.read():
                digest.update(count(chunk))
        title = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", self._title), flags=re.ASCII)
        return f"{title[:60].strip('.-') or 'data'}-{digest.hexdigest()[:16]}"

    def as_request(self) -> dict[str, Any]:
        """With the length told ahead, the server can refuse a body that is too large at once."""
        headers = [file.header() if self._packed else b"" for file in self._files]
        length = sum(file.size + len(self._padding(file)) for file in self._files)
        end = bytes(2 * tarfile.BLOCKSIZE * self._packed)
        length += sum(map(len, headers)) + len(end)
        return {
            "content": self._chunks(headers, end),
            "headers": {"Content-Length": str(length), "Content-Type": "application/octet-stream"},
        }

    def _padding(self, file: _File) -> bytes:
        return bytes(-file.size % tarfile.BLOCKSIZE * self._packed)

    def _chunks(self, headers: list[bytes], end: bytes) -> Iterator[bytes]:
        """The last chunk waits for the last file's check, so a changed file is never stored."""
        pending, count = bytearray(), self._counter("uploading")
        for file, header in zip(self._files, headers, strict=True):
            pending += header
            for chunk in file.read():
                if len(pending) >= CHUNK_BYTES:
                    yield bytes(pending)
                    pending.clear()
                pending += count(chunk)
            pending += self._padding(file)
        yield bytes(pending + end)

    def _counter(self, doing: str) -> "_Counter":
        return _Counter(self._on_progress, doing, sum(file.size for file in self._files))


@dataclass
class _Counter:
    on_progress: OnProgress | None
    doing: str
    total: int
    done: int = 0

    def __call__(self, chunk: bytes) -> bytes:
        self.done += len(chunk)
        if self.on_progress:
            self.on_progress(self.doing, self.done, self.total)
        return chunk
