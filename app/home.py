"""The home folder: its admin token, and locks on what one process must have to itself."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from app.errors import StartupError
from app.settings import Settings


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
