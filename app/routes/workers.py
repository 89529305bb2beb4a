"""The machines that run jobs."""

from fastapi import APIRouter, Depends

from app.routes.state import Server, authenticate, require_admin
from app.schemas.common import Page
from app.schemas.jobs import Label
from app.schemas.workers import DrainRequest, WorkerView
from app.services import workers

router = APIRouter(prefix="/workers", tags=["workers"], dependencies=[Depends(authenticate)])


@router.get("")
def list_workers(server: Server) -> Page[WorkerView]:
    """Those that are running, by name."""
    with server.database.read() as session:
        return Page(items=workers.list_workers(session))


@router.get("/{name}")
def read_worker(server: Server, name: Label) -> WorkerView:
    """Its devices, load, memory and jobs."""
    with server.database.read() as session:
        return workers.get_worker(session, name)


@router.post("/{name}/drain", dependencies=[Depends(require_admin)])
def drain_worker(server: Server, name: Label, request: DrainRequest | None = None) -> WorkerView:
    """It takes no more jobs until it is resumed, even after a restart."""
    with server.database.write() as session:
        view = workers.set_draining(session, name, True, preempt=bool(request and request.preempt))
    server.ring()
    return view


@router.post("/{name}/resume", dependencies=[Depends(require_admin)])
def resume_worker(server: Server, name: Label) -> WorkerView:
    """A drained worker takes jobs again."""
    with server.database.write() as session:
        view = workers.set_draining(session, name, False)
    server.ring()
    return view
