"""Folders that are costly to make, shared by a machine's processes and bounded in size."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

FILES_SYNCED_SINGLY = 100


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
        with open(self.root / f"{key}.use", "a") as use:
            fcntl.flock(use, fcntl.LOCK_SH)
            os.utime(use.name)
            if not folder.exists():
                self._build(folder, build, waiting)
                self._evict()
            yield folder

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

    def _evict(self) -> None:
        """Keep the most recently used entries that fit, and any in use."""
        kept_bytes = 0
        for marker in sorted(self.root.glob("*.use"), key=os.path.getmtime, reverse=True):
            if marker.with_suffix("").exists():
                kept_bytes += int(marker.with_suffix(".size").read_text() or 0)
            if kept_bytes > self.limit_bytes or marker.with_suffix(".partial").exists():
                self.discard(marker.stem)

    def discard(self, key: str) -> None:
        """Remove an entry, or what a crash left of one, unless it is in use."""
        folder, partial = self.root / key, self.root / f"{key}.partial"
        with suppress(BlockingIOError, FileNotFoundError), open(f"{folder}.use") as use:
            fcntl.flock(use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(partial, ignore_errors=True)
            # Renamed first, so that a crash cannot leave half an entry in use.
            shutil.rmtree(folder.rename(partial))


def make_durable(folder: Path) -> int:
    """Flush a folder and all in it to the disk. Returns the size of its files in bytes."""
    paths = [folder, *folder.rglob("*")]
    if len(paths) > FILES_SYNCED_SINGLY:
        os.sync()
    else:
        for path in paths:
            sync(path)
    return sum(path.stat().st_size for path in paths if path.is_file())


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
