"""What can be trained."""

from fastapi import APIRouter, Depends

from app.routes.state import Server, authenticate
from app.schemas.catalogue import TrainerView
from app.schemas.common import Page
from app.schemas.jobs import Label
from app.services import trainers

router = APIRouter(prefix="/trainers", tags=["trainers"], dependencies=[Depends(authenticate)])


@router.get("")
def list_trainers(server: Server) -> Page[TrainerView]:
    """The built-in ones, then the workers' plugins."""
    with server.database.read() as session:
        return Page(items=trainers.list_trainers(session))


@router.get("/{name}")
def read_trainer(server: Server, name: Label) -> TrainerView:
    """A trainer's presets, settings and data layouts."""
    with server.database.read() as session:
        return trainers.describe_trainer(session, name)
