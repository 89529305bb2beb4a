"""Sweeps: many jobs that differ in a few config values."""

from typing import Annotated, Literal

from anyio import from_thread, to_thread
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response

from app.conductor import Conductor
from app.routes.responses import INERT
from app.routes.state import Member, Server, State, Viewer, authenticate
from app.schemas.common import Page
from app.schemas.jobs import Label
from app.schemas.sweeps import ResolvedSweep, SweepRequest, SweepSummary, SweepView
from app.services.sweeps import control, resolution, submission, views
from trainers.strict import Line

router = APIRouter(prefix="/sweeps", tags=["sweeps"], dependencies=[Depends(authenticate)])


async def get_conductor(request: Request) -> Conductor:
    conductor: Conductor = request.app.state.conductor
    return conductor


Conducting = Annotated[Conductor, Depends(get_conductor)]
SweepId = Annotated[Line, Path(examples=["9b1e04c7d2a5"])]


def _view(server: State, sweep_id: str) -> SweepView:
    with server.database.read() as session:
        return views.view_sweep(control.get_sweep(session, sweep_id))


@router.post(
    "",
    status_code=201,
    response_model=None,
    responses={
        201: {"model": SweepView},
        200: {"model": ResolvedSweep, "description": "A dry run"},
    },
)
def submit_sweep(
    server: Server,
    conductor: Conducting,
    caller: Member,
    request: SweepRequest,
    response: Response,
    dry_run: Annotated[bool, Query(description="Only check the sweep and fill it in.")] = False,
    idempotency_key: Annotated[
        Label | None, Header(description="A repeat with the same key gets the same sweep.")
    ] = None,
) -> SweepView | ResolvedSweep:
    """Search for good settings, or run a grid of them. Each trial is an ordinary job."""
    if dry_run:
        response.status_code = 200
        sweep, _ = resolution.resolve_sweep(server.backend, request, caller)
        return ResolvedSweep.model_validate(sweep)
    sweep_id = submission.submit_sweep(server.backend, request, caller, idempotency_key)
    from_thread.run_sync(conductor.wake)
    response.headers["Location"] = f"/sweeps/{sweep_id}"
    return _view(server, sweep_id)


@router.get("")
def list_sweeps(
    server: Server, wanted: Annotated[views.SweepFilter, Query()]
) -> Page[SweepSummary]:
    """Newest first, without their trials."""
    with server.database.read() as session:
        return views.list_sweeps(session, wanted)


@router.get("/{sweep_id}", response_model=SweepView, responses={200: {"content": {"text/csv": {}}}})
async def read_sweep(
    server: Server,
    conductor: Conducting,
    caller: Viewer,
    sweep_id: SweepId,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for its end.")] = 0,
    format: Annotated[
        Literal["json", "csv"], Query(description="csv is a grid's table, or else the trials.")
    ] = "json",
) -> SweepView | Response:
    """The sweep's settings, its trials, and the best one's job."""
    if wait:
        with server.streams.opened_by(caller.token):
            await conductor.wait_until_idle(sweep_id, wait)
    view = await to_thread.run_sync(_view, server, sweep_id)
    if format == "json":
        return view
    saved = {"Content-Disposition": f'attachment; filename="sweep-{view.id}.csv"'}
    return Response(await to_thread.run_sync(views.as_csv, view), 200, INERT | saved, "text/csv")


@router.post("/{sweep_id}/cancel")
def cancel_sweep(server: Server, caller: Member, sweep_id: SweepId) -> SweepView:
    """No more trials start. Those that run save a checkpoint and end."""
    with server.database.write() as session:
        view = views.view_sweep(control.cancel_sweep(session, caller, sweep_id))
    server.ring()
    return view


@router.delete("/{sweep_id}", status_code=204)
def delete_sweep(
    server: Server,
    caller: Member,
    sweep_id: SweepId,
    jobs: Annotated[bool, Query(description="Delete its trials' jobs and files too.")] = False,
) -> None:
    """Refused while it runs."""
    with server.database.write() as session:
        control.delete_sweep(session, caller, sweep_id, jobs=jobs)
