"""Datasets: users' own folders, generated samples and uploads."""

import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from app.services.needs import refuse_if_held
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


def confine(backend: Backend, caller: Caller, reference: str | None) -> None:
    """Only an admin's job may read beyond a dataset. Uploads and samples hold no links."""
    if caller.is_admin or reference is None:
        return
    if reference.startswith("/"):
        caller.require_admin(f"name a path such as {reference}; give a dataset's name")
    with backend.database.read() as session:
        dataset = session.get(Dataset, reference)
    if dataset and dataset.path and not dataset.follow_links:
        root = os.path.realpath(dataset.path)
        for link in _links_below(root):
            if not Path(os.path.realpath(link)).is_relative_to(root):
                caller.require_admin(
                    f"use {reference!r}, since its link {os.path.relpath(link, root)} leads out of "
                    "it; an admin can register it with follow_links"
                )


def _links_below(root: str) -> Iterator[str]:
    folders = [root]
    while folders:
        # A worker could not read an unreadable folder either; a missing one is reported later.
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir():
                    folders.append(entry.path)


def create_dataset(backend: Backend, request: DatasetRequest, caller: Caller) -> Dataset:
    owner = caller.owner
    refuse_taken_name(backend, Dataset, request.name)
    if request.path:
        caller.require_admin("register a folder; upload it with PUT /datasets/{name}")
        try:
            path = str(_existing_folder(request.path))
        except DataError as error:
            raise Invalid({"path": str(error)}) from None
        dataset = Dataset(name=request.name, source="path", path=path, owner=owner)
        dataset.follow_links = request.follow_links
        return register(backend, dataset)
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
    refuse_if_held(session, "dataset", name)
    if user := session.scalar(select(Job.id).where(Job.dataset == name, Job.status.not_in(FINAL))):
        raise Conflict("dataset_needed", f"job {user} needs the dataset {name!r}; cancel it first")
