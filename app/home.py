"""The home folder: its admin token, and locks on what one process must have to itself."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from app.errors import StartupError
from app.settings import Settings

#: The same in all containers on a Linux machine, unlike its host name.
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def make_home(settings: Settings) -> Path:
    try:
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StartupError(f"cannot use {settings.home} as the home: {error.strerror}") from None
    return settings.home


def remembered(file: Path, value: str) -> str:
    """What the file holds. The first caller's value goes into it, for its owner's eyes only."""
    with FileLock(f"{file}.lock"):
        if not file.exists() or not file.stat().st_size:
            with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "w") as out:
                print(value, file=out, flush=True)
                os.fsync(out)
        return file.read_text().strip()


def admin_token(settings: Settings) -> str:
    if settings.admin_token:
        return settings.admin_token.get_secret_value()
    return remembered(make_home(settings) / "admin_token", f"td_{secrets.token_urlsafe(32)}")


@contextmanager
def exclusive(file: Path, refusal: str) -> Iterator[None]:
    lock = FileLock(file, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise StartupError(refusal) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def on_one_machine(database: Path) -> Iterator[None]:
    """SQLite shares memory between processes, so two machines on one share would corrupt it."""
    machine = BOOT_ID.read_text() if BOOT_ID.exists() else ""
    with open(f"{database}.machine", "a+") as note:
        with FileLock(f"{database}.lock"):
            with suppress(BlockingIOError):  # Its users hold the lock, and it names their machine.
                fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
                note.truncate(0)
                print(machine, end="", file=note, flush=True)
            fcntl.flock(note, fcntl.LOCK_SH)
        note.seek(0)
        if note.read() != machine:
            raise StartupError(
                f"another machine is using {database}; several need PostgreSQL, "
                "named in TRAINDOCK_DATABASE_URL"
            )
        yield
