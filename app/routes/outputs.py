"""Reading what a job produces. A link opens these routes as a token does."""

import time
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from app.errors import Conflict, NotFound
from app.routes.responses import FILE, INERT, Download, Following
from app.routes.state import (
    FoundJob,
    JobId,
    Server,
    State,
    Viewer,
    authenticate,
    authenticate_reader,
)
from app.schemas.common import Page
from app.schemas.events import NoticeEvent
from app.schemas.jobs import Label
from app.schemas.outputs import ArtifactView, CheckpointView, Links, LinksRequest, MetricsView
from app.services import artifacts, checkpoints, events, logs, metrics
from app.services.links import sign_link
from app.services.status import get_job
from app.tables import Job
from trainers.config import MAX_STEPS
from trainers.protocol import WEIGHTS_FILE
from trainers.strict import Line, expecting

router = APIRouter(
    prefix="/jobs/{job_id}", tags=["outputs"], dependencies=[Depends(authenticate_reader)]
)
links_router = APIRouter(tags=["outputs"], dependencies=[Depends(authenticate)])

EVENT_STREAM = {
    "text/event-stream": {
        "schema": {"$ref": "#/components/schemas/Event"},
        "example": 'id: 7\nevent: metrics\ndata: {"step":50,"time":1798880400.1,'
        '"values":{"train/loss":2.31}}\n\n',
    }
}
CSV = {"text/csv": {"example": "name,step,value,time\ntrain/loss,50,2.31,1798880400.1\n"}}
LOG = {"text/plain": {"example": "12:00:01 step 50/2000  loss 2.31\n"}}

LastEventId = Annotated[int, Header(ge=0, lt=2**31, description="Go on after this event.")]
Which = Annotated[
    Annotated[str, Field(pattern="^(best|last|[0-9]{1,9})$")],
    expecting("best, last or a step"),
    Query(description="`best`, `last` or a step."),
]


def _event_stream(server: State, job: Job, after: int) -> Response:
    return Following(server.streams.events(job, after), "text/event-stream")


@router.get("/events", response_class=Response, responses={200: {"content": EVENT_STREAM}})
async def follow_events(server: Server, job: FoundJob, last_event_id: LastEventId = 0) -> Response:
    """Server-sent events from the job's start; the stream ends when the job has."""
    return _event_stream(server, job, last_event_id)


@router.get(
    "/metrics", response_model=MetricsView, responses={200: {"content": CSV | EVENT_STREAM}}
)
def read_metrics(
    server: Server,
    job_id: JobId,
    name: Annotated[list[Label], Query(default_factory=list, description="Default: every series.")],
    after_step: Annotated[
        int | None, Query(ge=0, lt=2**31, description="Only later steps.")
    ] = None,
    until_step: Annotated[
        int, Query(ge=0, lt=2**31, description="The last step to give.")
    ] = MAX_STEPS,
    max_points: Annotated[int, Query(ge=0, description="For each series; 0 gives all.")] = 1000,
    format: Annotated[Literal["json", "csv"], Query(description="csv has a row a point.")] = "json",
    follow: Annotated[bool, Query(description="Answer with the job's event stream.")] = False,
    last_event_id: LastEventId = 0,
) -> MetricsView | Response:
    """The job's series. Thinning them keeps the first and last points and the spikes."""
    with server.database.read() as session:
        job = get_job(session, job_id)
        if follow:
            return _event_stream(server, job, last_event_id)
        found = metrics.read_metrics(
            session,
            job,
            set(name),
            -1 if after_step is None else after_step,
            max_points,
            until_step,
        )
    return (
        StreamingResponse(metrics.as_csv(found), 200, INERT, "text/csv")
        if format == "csv"
        else found
    )


@router.get("/logs", response_class=Response, responses={200: {"content": LOG | EVENT_STREAM}})
def read_log(
    server: Server,
    job_id: JobId,
    tail: Annotated[int | None, Query(ge=0, description="Only this many last lines.")] = None,
    follow: Annotated[bool, Query(description="Keep sending until the job ends.")] = False,
    format: Annotated[
        Literal["text", "events"], Query(description="Events follow, with pings and ids.")
    ] = "text",
    last_event_id: Annotated[
        int | None, Header(ge=0, lt=2**31, description="Go on after this event, whatever `tail`.")
    ] = None,
) -> Response:
    """What the job printed, over all of its attempts."""
    with server.database.read() as session:
        job = get_job(session, job_id)
        start = 0 if tail is None else logs.start_of_tail(session, job, tail)
    if format == "events":
        start = start if last_event_id is None else last_event_id
        return Following(server.streams.log_events(job, start), "text/event-stream")
    return Following(server.streams.log(job, start, follow=follow), "text/plain")


@router.get("/notices")
def list_notices(server: Server, job: FoundJob) -> Page[NoticeEvent]:
    """What a person watching the job should know, oldest first."""
    with server.database.read() as session:
        return Page(items=events.list_notices(session, job))


@router.get("/checkpoints")
def list_checkpoints(server: Server, job: FoundJob) -> Page[CheckpointView]:
    """Oldest first."""
    with server.database.read() as session:
        return Page(items=checkpoints.list_checkpoints(session, job))


def _local_file(server: State, key: str, size: int) -> Path:
    try:
        return server.backend.storage.local_file(key, size)
    except FileNotFoundError:
        raise NotFound(f"{key} is no longer in the storage") from None


@router.get("/weights", response_class=Response, responses=FILE)
def download_weights(server: Server, job: FoundJob, checkpoint: Which = "best") -> Response:
    """The model as safetensors, with its config and charset in the file's metadata."""
    with server.database.read() as session:
        found = checkpoints.find_checkpoint(session, job.id, checkpoint)
    if found is None:
        raise NotFound(f"job {job.id} has no such checkpoint; see /jobs/{job.id}/checkpoints")
    file = _local_file(server, f"{found.key}/{WEIGHTS_FILE}", found.size)
    if not checkpoints.is_sound(found, file):
        raise Conflict(
            "checkpoint_damaged", f"step {found.step} is damaged; choose another checkpoint"
        )
    return Download(file, headers=INERT, filename=f"{job.id}-{found.step}.safetensors")


@router.get("/artifacts")
def list_artifacts(
    server: Server,
    job: FoundJob,
    prefix: Annotated[Line | None, Query(description="Only paths that start so.")] = None,
    cursor: Annotated[Line | None, Query(description="An earlier answer's `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=10_000, description="The most on one page.")] = 1000,
) -> Page[ArtifactView]:
    """The data report, previews, predictions and TensorBoard files, by path."""
    with server.database.read() as session:
        return artifacts.list_artifacts(session, job, cursor or "", limit, prefix or "")


@router.get("/artifacts/{path:path}", response_class=Response, responses=FILE)
def download_artifact(server: Server, job: FoundJob, path: Line) -> Response:
    """One file, or a range of it."""
    with server.database.read() as session:
        found = artifacts.get_artifact(session, job, path)
    file = _local_file(server, found.key, found.size)
    return Download(
        file, headers=INERT, filename=Path(path).name, content_disposition_type="inline"
    )


@links_router.post("/jobs/{job_id}/links")
async def create_links(
    server: Server,
    caller: Viewer,
    job: FoundJob,
    http: Request,
    request: LinksRequest | None = None,
) -> Links:
    """Expiring, read-only URLs, for `EventSource`, `<img>` and `<video>`."""
    expires_at = int(time.time()) + (request or LinksRequest()).expires_seconds
    link = sign_link(server.admin_token, job.id, expires_at, caller.token)
    parts = "events", "metrics", "logs", "weights", "artifacts"
    urls = {part: f"{http.base_url}jobs/{job.id}/{part}?link={link}" for part in parts}
    return Links.model_validate(urls | {"link": link, "expires_at": expires_at})
