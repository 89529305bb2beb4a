"""Models: weights that have a name and stay."""

from functools import partial
from urllib.parse import quote

from anyio import to_thread
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse

from app.routes.responses import FILE, INERT, Download
from app.routes.state import Member, Server, authenticate
from app.routes.uploads import RAW_BODY, received
from app.schemas.catalogue import ModelName, ModelRequest, ModelView
from app.schemas.common import Page
from app.services import models, named
from app.tables import Model

router = APIRouter(prefix="/models", tags=["models"], dependencies=[Depends(authenticate)])


@router.post("", status_code=201)
def create_model(server: Server, caller: Member, request: ModelRequest) -> ModelView:
    """Give a checkpoint a name, which keeps it for good."""
    return ModelView.model_validate(models.name_checkpoint(server.backend, request, caller.owner))


@router.put("/{name}", status_code=201, openapi_extra=RAW_BODY)
async def upload_model(
    server: Server, caller: Member, name: ModelName, request: Request
) -> ModelView:
    """Upload a safetensors or torch file, or a zip or tar of a folder, as the raw body."""
    backend = server.backend
    await to_thread.run_sync(named.refuse_taken_name, backend, Model, name)
    async with received(request, backend.settings) as body:
        model = await to_thread.run_sync(models.upload_model, backend, name, body, caller.owner)
    return ModelView.model_validate(model)


@router.get("")
def list_models(server: Server) -> Page[ModelView]:
    """By name."""
    with server.database.read() as session:
        return Page(items=list(map(ModelView.model_validate, named.list_named(session, Model))))


@router.get("/{name}")
def read_model(server: Server, name: ModelName) -> ModelView:
    """The model's trainer, settings and origin."""
    with server.database.read() as session:
        return ModelView.model_validate(named.get_named(session, Model, name))


@router.get("/{name}/weights", response_class=Response, responses=FILE)
def download_model(server: Server, name: ModelName) -> Response:
    """The file that the model is, or a tar of its folder."""
    with server.database.read() as session:
        model = named.get_named(session, Model, name)
    with server.backend.storage.peek_folder(model.key) as folder:
        path = folder / model.path
        if path.is_file():
            return Download(path, headers=INERT, filename=f"{name}{path.suffix}")
        archive = models.packed(path, name)
    headers = INERT | {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name)}.tar"}
    return StreamingResponse(archive, headers=headers, media_type="application/x-tar")


@router.delete("/{name}", status_code=204)
def delete_model(server: Server, caller: Member, name: ModelName) -> None:
    """Refused while an unfinished job needs it, or a trained model does."""
    named.remove(server.backend, Model, name, partial(models.check_deletion, caller))
