"""What routes depend on: the server's parts, and who is asking."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.backend import Backend
from app.database import Database
from app.errors import Invalid, Problem
from app.services.links import link_is_valid
from app.services.status import get_job
from app.streams import Streams
from app.tables import Job
from trainers.strict import Line, suggest

ADMIN = "admin"


@dataclass(frozen=True)
class State:
    backend: Backend
    streams: Streams
    #: Tells the workers to look for work, or for a request to stop.
    ring: Callable[[], None]
    admin_token: str
    require_token: bool

    @property
    def database(self) -> Database:
        return self.backend.database


async def get_state(request: Request) -> State:
    state: State = request.app.state.traindock
    return state


Server = Annotated[State, Depends(get_state)]
JobId = Annotated[Line, Path(examples=["3f9c2ab71d04"])]
Credentials = Annotated[
    HTTPAuthorizationCredentials | None,
    Depends(HTTPBearer(auto_error=False, description="`traindock token` prints it.")),
]


async def authenticate(server: Server, credentials: Credentials) -> str:
    """The name of whoever asks."""
    given = credentials.credentials if credentials else ""
    if server.require_token and not hmac.compare_digest(
        given.encode(), server.admin_token.encode()
    ):
        raise Problem(
            401,
            "unauthorized",
            f"{'the token is wrong' if given else 'a token is needed'}; send the header "
            "`Authorization: Bearer <token>` with the one that `traindock token` prints",
        )
    return ADMIN


async def authenticate_reader(
    server: Server,
    credentials: Credentials,
    job_id: JobId,
    link: Annotated[str | None, Query(description="From POST /jobs/{job_id}/links.")] = None,
) -> None:
    if link is None:
        await authenticate(server, credentials)
    elif not link_is_valid(server.admin_token, job_id, link):
        raise Problem(401, "bad_link", "the link has expired or is not for this job; get a new one")


async def refuse_unknown_parameters(request: Request) -> None:
    """`?dry-run=true` must not queue a job. Reading tolerates a cache buster, but not a typo."""
    if not request.query_params:
        return
    operations = request.app.openapi()["paths"].get(request.scope["route"].path_format, {})
    declared = operations.get(request.method.lower(), {}).get("parameters", [])
    known = [each["name"] for each in declared if each["in"] == "query"]
    for name in request.query_params.keys() - {"link"}:  # A link in the wrong place gets a 401.
        if name not in known and (
            request.method != "GET" or get_close_matches(name, known, cutoff=0.75)
        ):
            hint = suggest(name, known) if known else "this route takes none"
            raise Invalid({name: f"unknown parameter; {hint}"})


def load_job(server: Server, job_id: JobId) -> Job:
    """Closes its transaction at once, so that a stream holds no connection."""
    with server.database.read() as session:
        return get_job(session, job_id)


Owner = Annotated[str, Depends(authenticate)]
FoundJob = Annotated[Job, Depends(load_job)]
