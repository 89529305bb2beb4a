"""Datasets by path, by sample and by upload."""

from functools import partial

from anyio import to_thread
from fastapi import APIRouter, Depends, Request

from app.routes.state import Member, Server, authenticate
from app.routes.uploads import RAW_BODY, received
from app.schemas.catalogue import DatasetRequest, DatasetView, Name
from app.schemas.common import Page
from app.services import datasets, named
from app.tables import Dataset

router = APIRouter(prefix="/datasets", tags=["datasets"], dependencies=[Depends(authenticate)])


@router.post("", status_code=201)
def create_dataset(server: Server, caller: Member, request: DatasetRequest) -> DatasetView:
    """Give a folder a name, or generate sample data for a trainer."""
    return DatasetView.model_validate(datasets.create_dataset(server.backend, request, caller))


@router.put("/{name}", status_code=201, openapi_extra=RAW_BODY)
async def upload_dataset(
    server: Server, caller: Member, name: Name, request: Request
) -> DatasetView:
    """Upload a zip or tar file, compressed or not, as the raw body: `curl -T data.zip URL`."""
    backend = server.backend
    await to_thread.run_sync(named.refuse_taken_name, backend, Dataset, name)
    async with received(request, backend.settings) as archive:
        dataset = await to_thread.run_sync(
            datasets.upload_dataset, backend, name, archive, caller.owner
        )
    return DatasetView.model_validate(dataset)


@router.get("")
def list_datasets(server: Server) -> Page[DatasetView]:
    """By name."""
    with server.database.read() as session:
        return Page(items=list(map(DatasetView.model_validate, datasets.list_datasets(session))))


@router.get("/{name}")
def read_dataset(server: Server, name: Name) -> DatasetView:
    """Where the dataset came from."""
    with server.database.read() as session:
        return DatasetView.model_validate(named.get_named(session, Dataset, name))


@router.delete("/{name}", status_code=204)
def delete_dataset(server: Server, caller: Member, name: Name) -> None:
    """Uploads and samples are removed; a registered folder is only forgotten."""
    named.remove(server.backend, Dataset, name, partial(datasets.check_deletion, caller))
