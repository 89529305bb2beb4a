"""Folders that are costly to make, shared by a machine's processes and bounded in size.

Beside the folder `key` lie `key.use`, which its users lock and date, and `key.size`.
"""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from trainers.errors import JobError

FILES_SYNCED_SINGLY = 100
#: A large entry must leave some of the disk to checkpoints and the database.
HEADROOM = 1.1


def cache_key(kind: str, *parts: object) -> str:
    """An entry's name, from the repr of all that its content depends on."""
    return f"{kind}-{hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]}"


@dataclass(frozen=True)
class Cache:
    root: Path
    limit_bytes: int = 50 * 2**30

    @contextmanager
    def entry(
        self, key: str, build: Callable[[Path], None], waiting: Callable[[], None] = lambda: None
    ) -> Iterator[Path]:
        """The folder for `key`, built once. It is safe from eviction while the block runs.

        `waiting` is called now and then while another process builds it.
        """
        self.root.mkdir(parents=True, exist_ok=True)
        folder = self.root / key
        with self._locked(key, fcntl.LOCK_SH):
            os.utime(f"{folder}.use")
            if not folder.exists():
                self._build(folder, build, waiting)
                self._evict()
            yield folder

    @contextmanager
    def workspace(self, key: str) -> Iterator[Path]:
        """An entry that its users fill as they go, such as a compiler's. It is evicted whole."""
        with self.entry(key, lambda _: None) as folder:
            try:
                yield folder
            finally:
                Path(f"{folder}.size").write_text(str(_measure(folder)))
        self._evict()

    def size(self, key: str) -> int:
        """In bytes; 0 if there is no such entry."""
        with suppress(FileNotFoundError):
            if (self.root / key).exists():
                return int((self.root / f"{key}.size").read_text() or 0)
        return 0

    def make_room(self, size: int, what: str) -> None:
        """Before a large build: evict what is in its way, or refuse it if the disk is too small."""
        self.root.mkdir(parents=True, exist_ok=True)
        needed = round(HEADROOM * size)
        if needed <= self._free() + sum(map(self.size, self._keys())):
            self._evict(size, needed)
        if needed > (free := self._free()):
            raise JobError(
                "disk_full",
                f"caching {what} needs {needed / 1e9:.3g} GB in {self.root}, which has "
                f"{free / 1e9:.3g} GB free; free some space, or use less data or smaller images",
            )

    def discard(self, key: str) -> None:
        """Remove an entry, or what a crash left of one, unless it is in use."""
        folder, partial = self.root / key, self.root / f"{key}.partial"
        exclusive = fcntl.LOCK_EX | fcntl.LOCK_NB
        with suppress(BlockingIOError, FileNotFoundError), self._locked(key, exclusive):
            shutil.rmtree(partial, ignore_errors=True)
            if folder.exists():
                # Renamed first, so that a crash cannot leave half an entry in use.
                shutil.rmtree(folder.rename(partial))
            for marker in "size", "lock", "use":
                Path(f"{folder}.{marker}").unlink(missing_ok=True)

    @contextmanager
    def _locked(self, key: str, mode: int) -> Iterator[None]:
        while True:
            with open(self.root / f"{key}.use", "a") as use:
                fcntl.flock(use, mode)
                # A marker that was removed while we waited for it protects nothing.
                if os.fstat(use.fileno()).st_nlink:
                    yield
                    return

    def _build(
        self, folder: Path, build: Callable[[Path], None], waiting: Callable[[], None]
    ) -> None:
        lock = FileLock(f"{folder}.lock")
        while not lock.is_locked:
            with suppress(TimeoutError):
                lock.acquire(timeout=0.5)
                break
            waiting()
        partial = Path(f"{folder}.partial")
        try:
            if not folder.exists():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                build(partial)
                Path(f"{folder}.size").write_text(str(make_durable(partial)))
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            lock.release()

    def _free(self) -> int:
        return shutil.disk_usage(self.root).free

    def _keys(self) -> list[str]:
        """The least recently used first."""
        used_at = {}
        for marker in self.root.glob("*.use"):
            with suppress(FileNotFoundError):
                used_at[marker.stem] = marker.stat().st_mtime_ns
        return sorted(used_at, key=used_at.__getitem__)

    def _evict(self, coming: int = 0, free: int = 0) -> None:
        """Until `coming` more bytes fit the limit, and the disk has `free` bytes left."""
        sizes = {key: self.size(key) for key in self._keys()}
        excess = max(sum(sizes.values()) + coming - self.limit_bytes, free - self._free())
        for key, size in sizes.items():
            if excess > 0 or not (self.root / key).exists():
                self.discard(key)
                excess -= size - self.size(key)


def make_durable(folder: Path) -> int:
    """Flush a folder and all in it to the disk. Returns the size of its files in bytes."""
    paths = [folder, *folder.rglob("*")]
    if len(paths) > FILES_SYNCED_SINGLY:
        os.sync()
    else:
        for path in paths:
            sync(path)
    return _measure(folder)


def _measure(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # Another user of a workspace has renamed it.
                size += os.path.getsize(f"{parent}/{name}")
    return size


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
