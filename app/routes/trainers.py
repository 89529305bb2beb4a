"""What can be trained."""

from fastapi import APIRouter, Depends

from app.routes.state import authenticate
from app.schemas.catalogue import TrainerView
from app.schemas.common import Page
from app.services.trainers import describe_trainer
from trainers.registry import TRAINERS

router = APIRouter(prefix="/trainers", tags=["trainers"], dependencies=[Depends(authenticate)])


@router.get("")
def list_trainers() -> Page[TrainerView]:
    """Every trainer."""
    return Page(items=[describe_trainer(name) for name in TRAINERS])


@router.get("/{name}")
def read_trainer(name: str) -> TrainerView:
    """A trainer's presets, settings and data layouts."""
    return describe_trainer(name)
