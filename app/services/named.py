"""Datasets, models and tokens: a name that is taken once, and any folder in the storage."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.backend import Backend
from app.database import now
from app.errors import Conflict, NotFound
from app.services.tidying import add_chore, tidy_now
from app.tables import Chore, Dataset, Model, Token

Named = TypeVar("Named", Dataset, Model, Token)
Stored = TypeVar("Stored", Dataset, Model)

#: When the files of an upload that a crash cut short are removed.
ABANDONED_AFTER_SECONDS = 24 * 3600


def get_named(session: Session, table: type[Named], name: str, *, lock: bool = False) -> Named:
    row = session.get(table, name, with_for_update=lock or None)
    if row is None:
        raise NotFound(
            f"there is no {table.__name__.lower()} {name!r}; GET /{table.__tablename__} lists them"
        )
    return row


def list_named(session: Session, table: type[Named]) -> list[Named]:
    return list(session.scalars(select(table).order_by(table.name)))


def refuse_taken_name(backend: Backend, table: type[Named], name: str) -> None:
    with backend.database.read() as session:
        if session.get(table, name):
            raise _taken(table, name)


def _taken(table: type[Named], name: str) -> Conflict:
    return Conflict(
        "name_taken",
        f"there is a {table.__name__.lower()} {name!r} already; delete it or pick another name",
    )


def store(backend: Backend, row: Stored, fill: Callable[[Path], None]) -> Stored:
    """Register a row once the folder that `fill` writes is durable."""
    row.key = key = f"{row.__tablename__}/{secrets.token_hex(8)}"
    with backend.database.write() as session:
        add_chore(session, key, ABANDONED_AFTER_SECONDS)
    try:
        backend.storage.put_folder(key, fill)
        return register(backend, row)
    except Exception:
        tidy_now(backend, key)
        raise


def register(backend: Backend, row: Named) -> Named:
    try:
        with backend.database.write() as session:
            row.created_at = now(session)
            session.add(row)
            if not isinstance(row, Token):
                session.execute(delete(Chore).where(Chore.folder == row.key))
    except IntegrityError:
        raise _taken(type(row), row.name) from None
    return row


def remove(
    backend: Backend, table: type[Stored], name: str, check: Callable[[Session, Stored], None]
) -> None:
    """`check` may refuse. A user's own folder is only forgotten, never removed."""
    with backend.database.write() as session:
        row = get_named(session, table, name, lock=True)
        check(session, row)
        session.delete(row)
        if row.key:
            add_chore(session, row.key)
    if row.key:
        tidy_now(backend, row.key)
