"""The database, which is the only truth. Times are Unix seconds by the database's clock.

Whoever changes a job, or anything that belongs to one, first locks the job's row.
"""

from typing import Any, ClassVar, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    MetaData,
    String,
    Text,
    false,
)
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from trainers.config import Kind

Status = Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
StopRequest = Literal["pause", "cancel"]
Outcome = Literal["finished", "stopped", "failed", "lost", "killed", "stalled"]
FINAL: tuple[Status, ...] = ("succeeded", "failed", "cancelled")

Role = Literal["admin", "member", "viewer"]
Json = dict[str, Any]


class Table(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        Json: JSON(none_as_null=True),
        list[Any]: JSON,
        float: Double,
        Literal: String,
    }


def of_job() -> Mapped[str]:
    return mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True, sort_order=-1)


class Installation(Table):
    """One row, whose id the storage holds too: the two belong together."""

    __tablename__ = "installation"
    id: Mapped[str] = mapped_column(primary_key=True)


class Job(Table):
    __tablename__ = "jobs"
    __table_args__ = (Index("ix_jobs_status", "status", "number"),)

    #: The order of submission.
    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    request_digest: Mapped[str]
    owner: Mapped[str]
    name: Mapped[str | None]
    priority: Mapped[int]

    kind: Mapped[Kind]
    trainer: Mapped[str]
    dataset: Mapped[str | None]
    preset: Mapped[str | None]
    config: Mapped[Json]
    resources: Mapped[Json]
    max_retries: Mapped[int]
    timeout_seconds: Mapped[float | None]
    weights: Mapped[str | None]
    #: It waits while its owner's jobs would use more devices than this.
    device_cap: Mapped[int | None]
    #: Someone waits for it, so if no device is free it takes a worker's spare CPU slot.
    instant: Mapped[bool] = mapped_column(default=False, server_default=false())

    status: Mapped[Status]
    stopping: Mapped[StopRequest | None]
    #: Attempts lost since the job last got further, and from when on the next may start.
    retries: Mapped[int] = mapped_column(default=0)
    not_before: Mapped[float] = mapped_column(default=0)
    progress: Mapped[Json] = mapped_column(default=dict)
    latest: Mapped[Json] = mapped_column(default=dict)
    result: Mapped[Json | None]
    error: Mapped[Json | None]
    #: Numbers the job's events. A sequence would not do: its values can commit out of order.
    event_count: Mapped[int] = mapped_column(default=0)
    progress_event: Mapped[int | None]
    log_size: Mapped[int] = mapped_column(BigInteger, default=0)

    created_at: Mapped[float]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    tag_rows: Mapped[list["Tag"]] = relationship(
        cascade="all, delete-orphan", passive_deletes=True, order_by="Tag.tag"
    )
    attempts: Mapped[list["Attempt"]] = relationship(
        cascade="all, delete-orphan", passive_deletes=True, order_by="Attempt.number"
    )
    needs: Mapped[list["Need"]] = relationship(cascade="all, delete-orphan", passive_deletes=True)

    @property
    def tags(self) -> list[str]:
        return [row.tag for row in self.tag_rows]

    @tags.setter
    def tags(self, tags: list[str]) -> None:
        self.tag_rows = [Tag(tag=tag) for tag in sorted(set(tags))]

    @property
    def run_seconds(self) -> float:
        return sum(attempt.seen_at - attempt.started_at for attempt in self.attempts)


class Tag(Table):
    __tablename__ = "tags"
    job_id: Mapped[str] = of_job()
    tag: Mapped[str] = mapped_column(primary_key=True, index=True)


class Need(Table):
    """Weights that a job starts from or works with: a model, or another job's checkpoint."""

    __tablename__ = "needs"
    job_id: Mapped[str] = of_job()
    #: Where the request named them, such as `weights` or `config.flow_completion`, and how.
    field: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    model: Mapped[str | None] = mapped_column(index=True)
    source_id: Mapped[str | None] = mapped_column(index=True)
    source_step: Mapped[int | None]

    @hybrid_property
    def awaited(self) -> bool:
        """Until the checkpoint's step is known, the job waits."""
        return self.source_id is not None and self.source_step is None

    @awaited.inplace.expression
    @classmethod
    def _awaited(cls) -> ColumnElement[bool]:
        return cls.source_id.is_not(None) & cls.source_step.is_(None)


class Attempt(Table):
    __tablename__ = "attempts"
    job_id: Mapped[str] = of_job()
    number: Mapped[int] = mapped_column(primary_key=True)
    #: For each node: worker_id, worker (its name), address and devices (their names).
    seats: Mapped[list[Any]]
    device_type: Mapped[Literal["cuda", "cpu", "spare"]]
    #: The first seat's worker, which holds the lease and records the job.
    worker_id: Mapped[str]
    #: With several nodes, once the first is ready for the others: host, port and secret.
    meeting: Mapped[Json | None]
    #: Why it has been asked to save and go back to the queue.
    yielding: Mapped[str | None]
    started_at: Mapped[float]
    #: The last heartbeat.
    seen_at: Mapped[float]
    #: Null once the attempt has ended; from then on nothing that it writes is accepted.
    lease_until: Mapped[float | None] = mapped_column(index=True)
    ended_at: Mapped[float | None]
    from_step: Mapped[int | None]
    outcome: Mapped[Outcome | None]
    detail: Mapped[str | None] = mapped_column(Text)
    #: Batches of reports written, so that one whose commit went unanswered is not written twice.
    batches: Mapped[int] = mapped_column(default=0)

    @property
    def worker(self) -> str:
        return str(self.seats[0]["worker"])

    @property
    def device(self) -> str:
        return ",".join(self.seats[0]["devices"])

    def __str__(self) -> str:
        nodes = (f"{seat['worker']}, {','.join(seat['devices'])}" for seat in self.seats)
        return f"attempt {self.number} on {' and '.join(nodes)}"


class Event(Table):
    __tablename__ = "events"
    __table_args__ = ({"sqlite_with_rowid": False},)
    job_id: Mapped[str] = of_job()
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
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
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
    job_id: Mapped[str] = of_job()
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


class Dataset(Table):
    __tablename__ = "datasets"
    name: Mapped[str] = mapped_column(primary_key=True)
    #: An input came with POST /predict. It is not listed, and goes with its job.
    source: Mapped[Literal["path", "sample", "upload", "input"]]
    #: A folder of the user's, or a key in the storage.
    path: Mapped[str | None]
    key: Mapped[str | None]
    #: Members' jobs may use the folder even if links lead out of it.
    follow_links: Mapped[bool] = mapped_column(default=False, server_default=false())
    owner: Mapped[str]
    created_at: Mapped[float]


class Model(Table):
    __tablename__ = "models"
    name: Mapped[str] = mapped_column(primary_key=True)
    source: Mapped[Literal["job", "upload"]]
    #: Its folder in the storage, and the file or folder in that which is the model.
    key: Mapped[str]
    path: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    trainer: Mapped[str | None]
    #: Published files, whose config holds only what they imply.
    imported: Mapped[bool]
    config: Mapped[Json | None]
    job: Mapped[str | None]
    step: Mapped[int | None]
    dataset: Mapped[str | None]
    fingerprint: Mapped[Json | None]
    scores: Mapped[Json | None]
    owner: Mapped[str]
    created_at: Mapped[float]


class Worker(Table):
    __tablename__ = "workers"
    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    #: Where other workers reach it.
    address: Mapped[str]
    trainers: Mapped[list[Any]]
    #: Each device's name, type and state, and the machine's.
    devices: Mapped[list[Any]]
    load: Mapped[Json]
    #: It takes no jobs: at an admin's wish, or because it is about to exit.
    draining: Mapped[bool] = mapped_column(default=False)
    closing: Mapped[bool]
    alive_until: Mapped[float]


class Token(Table):
    __tablename__ = "tokens"
    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    owner: Mapped[str]
    role: Mapped[Role]
    max_priority: Mapped[int | None]
    max_devices: Mapped[int | None]
    created_at: Mapped[float]


class Webhook(Table):
    __tablename__ = "webhooks"
    id: Mapped[str] = mapped_column(primary_key=True)
    url: Mapped[str]
    statuses: Mapped[list[Any]]
    secret: Mapped[str]
    last_error: Mapped[str | None] = mapped_column(Text)
    created_at: Mapped[float]


class Delivery(Table):
    """A message that a webhook has not accepted yet."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_webhook_id", "webhook_id", "due_at"),)
    id: Mapped[str] = mapped_column(primary_key=True)
    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    body: Mapped[str] = mapped_column(Text)
    tries: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[float]


class Chore(Table):
    """A folder of the storage that may hold files which no row names any more."""

    __tablename__ = "chores"
    # Without it SQLite reuses ids, and finishing one chore twice would drop another.
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    folder: Mapped[str]
    due_at: Mapped[float]
