"""The database and the storage, which servers and workers share."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from sqlalchemy import exc, select, text

from app.database import Database
from app.errors import StartupError, first_line
from app.home import make_home, on_one_machine
from app.migrate import migrate
from app.settings import GB, Settings
from app.storage import MARKER, Storage, StorageUnavailable, open_storage
from app.tables import Installation
from trainers.cache import Cache


@dataclass(frozen=True)
class Backend:
    settings: Settings
    database: Database
    storage: Storage
    cache: Cache


@contextmanager
def open_backend(settings: Settings) -> Iterator[Backend]:
    cache = Cache(make_home(settings) / "cache", int(settings.cache_gb * GB))
    storage = open_storage(settings, cache)
    with ExitStack() as stack, closing(Database(settings)) as database:
        try:
            if database.file:
                stack.enter_context(on_one_machine(database.file))
            migrate(database)
            _pair(database, storage)
        except (exc.DBAPIError, sqlite3.Error, OSError) as error:
            shown = database.url.difference_update_query(["password", "sslpassword"])
            raise StartupError(f"cannot use the database {shown!r}: {first_line(error)}") from None
        except StorageUnavailable as error:
            raise StartupError(str(error)) from None
        yield Backend(settings, database, storage, cache)


def _pair(database: Database, storage: Storage) -> None:
    """A process with the wrong storage would write checkpoints where no other finds them."""
    storage.read_marker()  # The first call is slow, so it comes before the lock.
    with database.write() as session:
        if not database.file:
            session.execute(text("LOCK TABLE installation"))
        installation = session.scalar(select(Installation.id))
        if installation is None:
            if storage.read_marker():
                raise StartupError(
                    "this storage belongs to another database; check TRAINDOCK_DATABASE_URL, or "
                    f"to use it for a new one, delete its file {MARKER}"
                )
            installation = secrets.token_hex(8)
            storage.write_marker(installation)
            session.add(Installation(id=installation))
    if storage.read_marker() != installation:
        raise StartupError(
            "this storage does not hold the database's files; give every server and worker "
            "the same TRAINDOCK_STORAGE_URL"
        )
