"""Removing files that no row names. Rows go first, and a chore row outlives any crash."""

from contextlib import suppress

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.backend import Backend
from app.database import now
from app.storage import StorageUnavailable
from app.tables import Artifact, Checkpoint, Chore, Job

CHORES_AT_ONCE = 100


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
        backend.storage.delete(folder)
    elif status != "running":  # The end of the running attempt brings another chore.
        for key in stored:
            if key not in named and key.rpartition("/")[0] not in named:
                backend.storage.delete(key)
