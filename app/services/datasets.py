"""Datasets: users' own folders, generated samples and uploads."""

import os
import pkgutil
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.backend import Backend
from app.database import now
from app.errors import Conflict, Invalid, NotFound
from app.schemas.catalogue import DatasetRequest
from app.services.archives import unpack
from app.services.tidying import add_chore, do_chores
from app.services.trainers import get_descriptor
from app.tables import FINAL, Chore, Dataset, Job
from trainers.errors import DataError
from trainers.strict import suggest

#: When the files of an upload that a crash cut short are removed.
ABANDONED_AFTER_SECONDS = 24 * 3600


def get_dataset(session: Session, name: str) -> Dataset:
    dataset = session.get(Dataset, name)
    if dataset is None:
        raise NotFound(f"there is no dataset {name!r}; GET /datasets lists them")
    return dataset


def list_datasets(session: Session) -> list[Dataset]:
    return list(session.scalars(select(Dataset).order_by(Dataset.name)))


@contextmanager
def dataset_folder(
    backend: Backend, reference: str | None, *, peek: bool = False
) -> Iterator[Path | None]:
    """The folder on this machine for a job's `dataset`. Raises DataError if there is none."""
    if reference is None or reference.startswith("/"):
        yield _existing_folder(reference) if reference else None
        return
    with backend.database.read() as session:
        dataset = session.get(Dataset, reference)
        if dataset is None:
            names = [each.name for each in list_datasets(session)][:50]
            hint = f" ({suggest(reference, names)})" if names else ""
            raise DataError(
                f"there is no dataset {reference!r}{hint}; give an absolute path, or add it with "
                "POST /datasets or PUT /datasets/{name}"
            )
    if dataset.key:
        fetch = backend.storage.peek_folder if peek else backend.storage.local_folder
        with fetch(dataset.key) as folder:
            yield folder
    else:
        yield _existing_folder(str(dataset.path))


def _existing_folder(path: str) -> Path:
    if not path.startswith("/"):
        raise DataError(f"{path!r} is relative; give an absolute path")
    if os.path.isfile(path):
        raise DataError(
            f"{path} is a file; name its folder, or upload an archive with PUT /datasets/{{name}}"
        )
    if not os.path.isdir(path):
        raise DataError(f"there is no folder {path}; the server and the workers must all see it")
    return Path(path)


def refuse_taken_name(backend: Backend, name: str) -> None:
    with backend.database.read() as session:
        if session.get(Dataset, name):
            raise _taken(name)


def _taken(name: str) -> Conflict:
    return Conflict(
        "name_taken", f"there is a dataset {name!r} already; delete it or pick another name"
    )


def create_dataset(backend: Backend, request: DatasetRequest, owner: str) -> Dataset:
    refuse_taken_name(backend, request.name)
    if request.path:
        try:
            path = str(_existing_folder(request.path))
        except DataError as error:
            raise Invalid({"path": str(error)}) from None
        return _register(backend, Dataset(name=request.name, source="path", path=path, owner=owner))
    descriptor = get_descriptor(request.sample, "sample")
    write = pkgutil.resolve_name(descriptor.write_sample)
    return _store(
        backend, request.name, "sample", owner, lambda to: write(to, descriptor.sample_size)
    )


def upload_dataset(backend: Backend, name: str, archive: BinaryIO, owner: str) -> Dataset:
    return _store(backend, name, "upload", owner, lambda to: unpack(archive, to, backend.settings))


def _store(
    backend: Backend,
    name: str,
    source: Literal["sample", "upload"],
    owner: str,
    fill: Callable[[Path], None],
) -> Dataset:
    key = f"datasets/{secrets.token_hex(8)}"
    with backend.database.write() as session:
        add_chore(session, key, ABANDONED_AFTER_SECONDS)
    try:
        backend.storage.put_folder(key, fill)
        return _register(backend, Dataset(name=name, source=source, key=key, owner=owner))
    except Exception:
        do_chores(backend, key)
        raise


def _register(backend: Backend, dataset: Dataset) -> Dataset:
    try:
        with backend.database.write() as session:
            dataset.created_at = now(session)
            session.add(dataset)
            session.execute(delete(Chore).where(Chore.folder == dataset.key))
    except IntegrityError:
        raise _taken(dataset.name) from None
    return dataset


def delete_dataset(backend: Backend, name: str) -> None:
    """A user's own folder is only forgotten, never removed."""
    with backend.database.write() as session:
        dataset = get_dataset(session, name)
        user = session.scalar(select(Job.id).where(Job.dataset == name, Job.status.not_in(FINAL)))
        if user:
            raise Conflict(
                "dataset_needed", f"job {user} needs the dataset {name!r}; cancel it first"
            )
        session.delete(dataset)
        if dataset.key:
            add_chore(session, dataset.key)
    if dataset.key:
        do_chores(backend, dataset.key)
