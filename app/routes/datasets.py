"""Datasets by path, by sample and by upload."""

import tempfile
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Request

from app.errors import TooLarge
from app.routes.state import Owner, Server, authenticate
from app.schemas.catalogue import DatasetName, DatasetRequest, DatasetView
from app.schemas.common import Page
from app.services import datasets
from app.settings import GB

router = APIRouter(prefix="/datasets", tags=["datasets"], dependencies=[Depends(authenticate)])

WRITE_BYTES = 2**20
ARCHIVE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.post("", status_code=201)
def create_dataset(server: Server, owner: Owner, request: DatasetRequest) -> DatasetView:
    """Give a folder a name, or generate sample data for a trainer."""
    return DatasetView.model_validate(datasets.create_dataset(server.backend, request, owner))


@router.put(
    "/{name}",
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": ARCHIVE}},
)
async def upload_dataset(
    server: Server,
    owner: Owner,
    name: DatasetName,
    request: Request,
    content_length: Annotated[int, Header(include_in_schema=False)] = 0,
) -> DatasetView:
    """Upload a zip or tar file, compressed or not, as the raw body: `curl -T data.zip URL`."""
    settings = server.backend.settings

    def check(size: int) -> None:
        if size > settings.max_upload_gb * GB:
            raise TooLarge(
                f"an upload can be at most {settings.max_upload_gb:g} GB (TRAINDOCK_MAX_UPLOAD_GB)"
            )

    check(content_length)
    await to_thread.run_sync(datasets.refuse_taken_name, server.backend, name)
    # Without a name, so that no crash can leave it behind.
    with tempfile.TemporaryFile(dir=settings.home) as archive:
        pending, size = bytearray(), 0
        async for chunk in request.stream():
            check(size := size + len(chunk))
            pending += chunk
            if len(pending) >= WRITE_BYTES:
                await to_thread.run_sync(archive.write, pending)
                pending.clear()
        archive.write(pending)
        dataset = await to_thread.run_sync(
            datasets.upload_dataset, server.backend, name, archive, owner
        )
    return DatasetView.model_validate(dataset)


@router.get("")
def list_datasets(server: Server) -> Page[DatasetView]:
    """By name."""
    with server.database.read() as session:
        return Page(items=list(map(DatasetView.model_validate, datasets.list_datasets(session))))


@router.get("/{name}")
def read_dataset(server: Server, name: DatasetName) -> DatasetView:
    """Where the dataset came from."""
    with server.database.read() as session:
        return DatasetView.model_validate(datasets.get_dataset(session, name))


@router.delete("/{name}", status_code=204)
def delete_dataset(server: Server, name: DatasetName) -> None:
    """Uploads and samples are removed; a registered folder is only forgotten."""
    datasets.delete_dataset(server.backend, name)
