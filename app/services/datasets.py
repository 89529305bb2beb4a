"""Datasets: users' own folders, generated samples and uploads."""

import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.backend import Backend
from app.errors import Conflict, Invalid
from app.schemas.catalogue import DatasetRequest
from app.services.access import Caller
from app.services.archives import unpack
from app.services.named import refuse_taken_name, register, store
from app.services.trainers import get_descriptor
from app.tables import FINAL, Dataset, Job
from trainers.errors import DataError
from trainers.strict import suggest


def list_datasets(session: Session) -> list[Dataset]:
    return list(
        session.scalars(select(Dataset).where(Dataset.source != "input").order_by(Dataset.name))
    )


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


def create_dataset(backend: Backend, request: DatasetRequest, caller: Caller) -> Dataset:
    owner = caller.owner
    refuse_taken_name(backend, Dataset, request.name)
    if request.path:
        caller.require_admin("register a folder; upload it with PUT /datasets/{name}")
        try:
            path = str(_existing_folder(request.path))
        except DataError as error:
            raise Invalid({"path": str(error)}) from None
        return register(backend, Dataset(name=request.name, source="path", path=path, owner=owner))
    descriptor = get_descriptor(request.sample, "sample")
    write = pkgutil.resolve_name(descriptor.write_sample)
    dataset = Dataset(name=request.name, source="sample", owner=owner)
    return store(backend, dataset, lambda to: write(to, descriptor.sample_size))


def upload_dataset(backend: Backend, name: str, archive: BinaryIO, owner: str) -> Dataset:
    dataset = Dataset(name=name, source="upload", owner=owner)
    return store(backend, dataset, lambda to: unpack(archive, to, backend.settings))


def check_deletion(caller: Caller, session: Session, dataset: Dataset) -> None:
    caller.require_own(dataset)
    name = dataset.name
    if user := session.scalar(select(Job.id).where(Job.dataset == name, Job.status.not_in(FINAL))):
        raise Conflict("dataset_needed", f"job {user} needs the dataset {name!r}; cancel it first")
