"""What the job list filters and sorts by.

A job's own row is ten times as wide. These can all be read for one page, so every combination of
filters and order is quick without an index of its own.
"""

import unicodedata
from typing import Any

from sqlalchemy import Connection, ForeignKey, String, bindparam, event, insert, inspect, update
from sqlalchemy.orm import Mapped, mapped_column

from app.tables.base import Table
from app.tables.jobs import Job, Status
from trainers.config import Kind

#: Compared by code point, as on SQLite.
Plain = String().with_variant(String(collation="C"), "postgresql")
COPIED = "status", "kind", "trainer", "owner", "priority"


class Listing(Table):
    __tablename__ = "listings"
    number: Mapped[int] = mapped_column(
        ForeignKey("jobs.number", ondelete="CASCADE"), primary_key=True
    )
    status: Mapped[Status] = mapped_column(Plain)
    kind: Mapped[Kind]
    trainer: Mapped[str]
    owner: Mapped[str]
    priority: Mapped[int]
    #: Folded.
    name: Mapped[str | None] = mapped_column(Plain)
    #: The id, name and dataset as lines, folded.
    words: Mapped[str]
    #: As lines.
    tags: Mapped[str]
    #: The main score, negated if lower is better.
    goodness: Mapped[float | None]


def fold(text: str) -> str:
    """The databases' own `lower` knows only ASCII, or depends on a locale."""
    return unicodedata.normalize("NFC", text).casefold()


def as_lines(*texts: str | None) -> str:
    return "\n".join(["", *filter(None, texts), ""])


CHANGE = update(Listing).where(Listing.number == bindparam("job"))


def _copied(job: Job) -> dict[str, Any]:
    return {name: getattr(job, name) for name in COPIED}


def describe(job: Job) -> dict[str, Any]:
    return _copied(job) | {
        "name": job.name and fold(job.name),
        "words": fold(as_lines(job.id, job.name, job.dataset)),
        "tags": as_lines(*job.tags),
    }


@event.listens_for(Job, "after_insert")
def _add(_mapper: object, connection: Connection, job: Job) -> None:
    connection.execute(insert(Listing), describe(job) | {"number": job.number})


@event.listens_for(Job, "after_update")
def _change(_mapper: object, connection: Connection, job: Job) -> None:
    fields = inspect(job).attrs
    if any(fields[name].history.has_changes() for name in ("name", "dataset", "tag_rows")):
        connection.execute(CHANGE, describe(job) | {"job": job.number})
    elif any(fields[name].history.has_changes() for name in COPIED):  # This needs no tags loaded.
        connection.execute(CHANGE, _copied(job) | {"job": job.number})
