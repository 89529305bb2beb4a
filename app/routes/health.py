"""Routes that need no token, and tell nothing about jobs."""

from typing import Literal

from fastapi import APIRouter

from app.database import now
from app.routes.state import Server
from app.schemas.common import Answer

router = APIRouter(tags=["health"])


class Health(Answer):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_liveness() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz")
def check_readiness(server: Server) -> Health:
    """The database answers too, so jobs can be submitted."""
    with server.database.read() as session:
        now(session)
    return Health()
