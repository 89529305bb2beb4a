"""What a job reports and writes.

Events, series and the log can have millions of rows, which would hold up every other writer if
they went with their job. So no foreign key ties them to it, and its last chore removes them.
"""

from sqlalchemy import BigInteger, ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from app.tables.base import Json, Table, of_job


class Event(Table):
    __tablename__ = "events"
    __table_args__ = ({"sqlite_with_rowid": False},)
    job_id: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[int] = mapped_column(primary_key=True)
    type: Mapped[str]
    #: Going back before this step drops the event.
    step: Mapped[int | None]
    #: JSON, sent on as it is.
    data: Mapped[str] = mapped_column(Text)


class Series(Table):
    __tablename__ = "series"
    __table_args__ = (Index("ix_series_job_id", "job_id", "name", unique=True),)
    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[str]
    name: Mapped[str]
    count: Mapped[int] = mapped_column(default=0)


class Reading(Table):
    __abstract__ = True
    __table_args__ = ({"sqlite_with_rowid": False},)
    series_id: Mapped[int] = mapped_column(
        ForeignKey("series.id", ondelete="CASCADE"), primary_key=True
    )
    step: Mapped[int] = mapped_column(primary_key=True)
    #: Null for a value that is not finite.
    value: Mapped[float | None]
    time: Mapped[float]


class Point(Reading):
    __tablename__ = "points"


class Extreme(Reading):
    """The lowest and highest of each full block of a series' points, for reading it coarsely."""

    __tablename__ = "extremes"
    block: Mapped[int]


class LogChunk(Table):
    __tablename__ = "log_chunks"
    job_id: Mapped[str] = mapped_column(primary_key=True)
    #: The log's length in characters after this chunk.
    end: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    text: Mapped[str] = mapped_column(Text)


class Checkpoint(Table):
    """Exists only once its bytes are durable."""

    __tablename__ = "checkpoints"
    job_id: Mapped[str] = of_job()
    step: Mapped[int] = mapped_column(primary_key=True)
    settled_step: Mapped[int]
    #: Its folder in the storage, and the SHA-256 of each file there.
    key: Mapped[str]
    checksums: Mapped[Json]
    size: Mapped[int] = mapped_column(BigInteger)
    periodic: Mapped[bool]
    best_step: Mapped[int | None]
    best_scores: Mapped[Json]
    created_at: Mapped[float]


class Artifact(Table):
    __tablename__ = "artifacts"
    job_id: Mapped[str] = of_job()
    path: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    step: Mapped[int | None]
    #: It came with the job's success, and goes if the job is run on.
    final: Mapped[bool] = mapped_column(default=False)
