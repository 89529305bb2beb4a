"""What routes depend on: the server's parts, and who is asking."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Annotated

from anyio import to_thread
from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.backend import Backend
from app.database import Database
from app.errors import Forbidden, Invalid, Problem
from app.services.access import SERVERS_OWN, Caller, SignInCode, find_caller
from app.services.links import check_link
from app.services.status import get_job
from app.streams import Streams
from app.tables import Job, Token
from trainers.strict import Line, suggest


@dataclass(frozen=True)
class State:
    backend: Backend
    streams: Streams
    #: Tells the workers to look for work, or for a request to stop.
    ring: Callable[[], None]
    admin_token: str
    require_token: bool
    sign_in_code: SignInCode = field(default_factory=SignInCode)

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


async def authenticate(request: Request, server: Server, credentials: Credentials) -> Caller:
    given = credentials.credentials if credentials else ""

    def look_up() -> Caller | None:
        with server.database.glance() as session:
            return find_caller(session, given)

    is_own = hmac.compare_digest(given.encode(), server.admin_token.encode())
    caller: Caller | None = SERVERS_OWN
    if server.require_token and not is_own:
        caller = await to_thread.run_sync(look_up) if given else None
    if caller is None:
        raise Problem(
            401,
            "unauthorized",
            f"{'the token is wrong or revoked' if given else 'a token is needed'}; send the header "
            "`Authorization: Bearer <token>` with yours, or the one that `traindock token` prints",
        )
    request.state.owner, request.state.token = caller.owner, caller.token
    return caller


Viewer = Annotated[Caller, Depends(authenticate)]


async def require_member(caller: Viewer) -> Caller:
    if caller.role == "viewer":
        raise Forbidden("a viewer's token can only read")
    return caller


async def require_admin(caller: Viewer) -> None:
    caller.require_admin("use this route")


async def authenticate_reader(
    request: Request,
    server: Server,
    credentials: Credentials,
    job_id: JobId,
    link: Annotated[str | None, Query(description="From POST /jobs/{job_id}/links.")] = None,
) -> None:
    def check(link: str) -> Token | None:
        with server.database.read() as session:
            return check_link(session, server.admin_token, job_id, link)

    if link is None:
        await authenticate(request, server, credentials)
    else:
        request.state.token = await to_thread.run_sync(check, link)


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


Member = Annotated[Caller, Depends(require_member)]
FoundJob = Annotated[Job, Depends(load_job)]
