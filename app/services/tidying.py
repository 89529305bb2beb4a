"""Removing what no row names any more. That row goes first, and a chore outlives any crash."""

from contextlib import suppress

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.backend import Backend
from app.database import Database, now
from app.storage import StorageUnavailable
from app.tables import Artifact, Checkpoint, Chore, Event, Job, LogChunk, Point, Series

CHORES_AT_ONCE = 100
ROWS_AT_ONCE = 20_000


def job_folder(job_id: str) -> str:
    return f"jobs/{job_id}"


def add_chore(session: Session, folder: str, delay_seconds: float = 0) -> Chore:
    chore = Chore(folder=folder, due_at=now(session) + delay_seconds)
    session.add(chore)
    return chore


def do_chores(backend: Backend, folder: str | None = None) -> None:
    """Those that are due, or all for one folder."""
    with backend.database.read() as session:
        wanted = Chore.folder == folder if folder else Chore.due_at <= now(session)
        chores = session.scalars(select(Chore).where(wanted).limit(CHORES_AT_ONCE)).all()
    for chore in chores:
        if chore.folder.startswith(job_folder("")):
            _tidy_job(backend, chore.folder)
        else:
            backend.storage.delete(chore.folder)
        with backend.database.write() as session:
            session.execute(delete(Chore).where(Chore.id == chore.id))


def tidy_now(backend: Backend, folder: str) -> None:
    """If the storage is away, a worker does the folder's chores later."""
    with suppress(StorageUnavailable):
        do_chores(backend, folder)


def _tidy_job(backend: Backend, folder: str) -> None:
    job_id = folder.removeprefix(job_folder(""))
    # Listed first: if the job is then not running, no attempt can still name any of these files.
    stored = backend.storage.keys(folder)
    with backend.database.read() as session:
        status = session.scalar(select(Job.status).where(Job.id == job_id))
        named = {
            key
            for table in (Artifact, Checkpoint)
            for key in session.scalars(select(table.key).where(table.job_id == job_id))
        }
    if status is None:
        _delete_outputs(backend.database, job_id)
        backend.storage.delete(folder)
    elif status != "running":  # The end of the running attempt brings another chore.
        for key in stored:
            if key not in named and key.rpartition("/")[0] not in named:
                backend.storage.delete(key)


def _delete_outputs(database: Database, job_id: str) -> None:
    with database.read() as session:
        names = session.scalars(select(Series.name).where(Series.job_id == job_id)).all()
    for name in names:
        # Not by its id, which SQLite gives to a new series once another process has removed it.
        series = select(Series.id).where(Series.job_id == job_id, Series.name == name)
        _delete_in_parts(database, Point.step, Point.series_id == series.scalar_subquery())
    _delete_in_parts(database, Series.id, Series.job_id == job_id)
    _delete_in_parts(database, Event.id, Event.job_id == job_id)
    _delete_in_parts(database, LogChunk.end, LogChunk.job_id == job_id)


def _delete_in_parts(
    database: Database, order: InstrumentedAttribute[int], rows: ColumnElement[bool]
) -> None:
    """From the end, so that a reader meets no gap. Others write while the next part is found."""
    newest_kept = select(order).where(rows).order_by(order.desc()).offset(ROWS_AT_ONCE).limit(1)
    while True:
        with database.read() as session:
            kept = session.scalar(newest_kept)
        with database.write() as session:
            part = rows if kept is None else rows & (order > kept)
            session.connection().execute(delete(order.class_).where(part))
        if kept is None:
            return
