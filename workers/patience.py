"""Riding out a database or storage that is away."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from app.database import UNAVAILABLE
from app.errors import first_line
from app.storage import StorageUnavailable
from trainers.errors import DiskFull, is_disk_full

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_SECONDS = 0.5
RESERVE_BYTES = 16 * 2**20


class Abandoned(Exception):
    """The worker has given up waiting: it lost the lease, or was told to stop."""


def persist(
    action: Callable[[], T],
    abandoned: threading.Event,
    *,
    on_full_disk: bool = False,
    on_wait: Callable[[str], object] = lambda _: None,
) -> T:
    """Repeat an action until it works. A full disk ends the job instead, unless told otherwise."""
    warned = False
    while not abandoned.is_set():
        try:
            return action()
        except (*UNAVAILABLE, StorageUnavailable) as error:
            if is_disk_full(error) and not on_full_disk:
                raise DiskFull from error
            if not warned:
                log.warning("a job waits: %s", first_line(error))
                on_wait(first_line(error))
            warned = True
        abandoned.wait(RETRY_SECONDS)
    raise Abandoned


class Reserve:
    """Disk space held back, so that SQLite can still record that the disk is full."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def fill(self) -> None:
        if not self._file.exists():
            try:
                self._file.write_bytes(bytes(RESERVE_BYTES))
            except OSError:
                self.release()

    def release(self) -> None:
        self._file.unlink(missing_ok=True)
