"""Submitting and steering jobs."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Query, Request, Response

from app.routes.state import JobId, Member, Server, State, Viewer, authenticate, load_job
from app.schemas.common import Page
from app.schemas.jobs import JobChanges, JobRequest, JobView, Label, ResolvedJob, ResumeRequest
from app.services import control, jobs, listing, resolution, submission
from app.services.access import Caller
from app.services.status import get_job
from app.services.tidying import job_folder, tidy_now
from app.tables import StopRequest

router = APIRouter(prefix="/jobs", tags=["jobs"], dependencies=[Depends(authenticate)])


def _view(server: State, job_id: str) -> JobView:
    with server.database.read() as session:
        return jobs.view_job(session, get_job(session, job_id))


def _json(job: ResolvedJob, status: int = 200, **headers: str) -> Response:
    return Response(job.model_dump_json(), status, headers, "application/json")


@router.post(
    "",
    status_code=201,
    responses={201: {"model": JobView}, 200: {"model": ResolvedJob, "description": "A dry run"}},
)
def submit_job(
    server: Server,
    caller: Member,
    http: Request,
    request: JobRequest,
    dry_run: Annotated[bool, Query(description="Only check the job and fill it in.")] = False,
    idempotency_key: Annotated[
        Label | None, Header(description="A repeat with the same key gets the same job.")
    ] = None,
) -> Response:
    """Queue a training, evaluation, prediction or export job."""
    if dry_run:
        return _json(
            ResolvedJob.model_validate(resolution.resolve(server.backend, request, caller))
        )
    job = submission.submit(server.backend, request, caller, idempotency_key)
    http.state.job_id = job.id
    server.ring()
    return _json(job, 201, Location=f"/jobs/{job.id}")


@router.get("")
def list_jobs(server: Server, wanted: Annotated[listing.JobFilter, Query()]) -> Page[JobView]:
    """Newest first, unless sorted otherwise."""
    with server.database.read() as session:
        return listing.list_jobs(session, wanted)


@router.get("/{job_id}")
async def read_job(
    server: Server,
    caller: Viewer,
    job_id: JobId,
    wait: Annotated[
        float, Query(ge=0, le=3600, description="Seconds to wait while it is queued or running.")
    ] = 0,
) -> JobView:
    """The job's settings, state and result."""
    if wait:
        job = await to_thread.run_sync(load_job, server, job_id)
        with server.streams.opened_by(caller.token):
            await server.streams.wait_until_idle(job, wait)
    return await to_thread.run_sync(_view, server, job_id)


@router.patch("/{job_id}")
def change_job(server: Server, caller: Member, job_id: JobId, changes: JobChanges) -> JobView:
    """Change the name, tags or priority. What is left out stays."""
    with server.database.write() as session:
        return jobs.view_job(session, jobs.change_job(session, caller, job_id, changes))


@router.delete("/{job_id}", status_code=204)
def delete_job(server: Server, caller: Member, job_id: JobId) -> None:
    """Remove the job and its files. Refused while it runs, or while another needs its weights."""
    with server.database.write() as session:
        control.delete_job(session, caller, job_id)
    tidy_now(server.backend, job_folder(job_id))


def _stop(server: State, caller: Caller, job_id: str, request: StopRequest) -> JobView:
    with server.database.write() as session:
        view = jobs.view_job(session, control.stop(session, caller, job_id, request))
    server.ring()
    return view


@router.post("/{job_id}/pause")
def pause_job(server: Server, caller: Member, job_id: JobId) -> JobView:
    """A running job saves a checkpoint first; until then it shows `stopping`."""
    return _stop(server, caller, job_id, "pause")


@router.post("/{job_id}/cancel")
def cancel_job(server: Server, caller: Member, job_id: JobId) -> JobView:
    """A running job saves a checkpoint first; until then it shows `stopping`."""
    return _stop(server, caller, job_id, "cancel")


@router.post("/{job_id}/resume")
def resume_job(
    server: Server, caller: Member, job_id: JobId, request: ResumeRequest | None = None
) -> JobView:
    """Carry on a paused, failed or cancelled job, or a finished one with a greater length."""
    with server.database.write() as session:
        job = control.resume(session, caller, job_id, request or ResumeRequest())
        view = jobs.view_job(session, job)
    server.ring()
    return view
