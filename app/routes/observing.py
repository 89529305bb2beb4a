"""An id, a count and a log line for each request, and the route that Prometheus reads."""

import logging
import secrets
import time
from http import HTTPMethod

from fastapi import APIRouter, Depends, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Histogram, generate_latest
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.logs import REQUEST_ID
from app.routes.state import Server, authenticate
from app.services.census import take_census

log = logging.getLogger(__name__)
router = APIRouter(tags=["health"], dependencies=[Depends(authenticate)])

REQUESTS = Histogram(
    "traindock_request_seconds",
    "Time until an answer's headers.",
    ["method", "route", "status"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5),
)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def read_server_metrics(server: Server) -> Response:
    """Jobs, workers, devices and this process, for Prometheus."""
    with server.database.read() as session:
        census = take_census(session)
    content = generate_latest(census) + generate_latest()
    return Response(content, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class Observed:
    """Only a route's pattern is recorded, since a URL may hold a link or a mistyped token."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        # Never reset: the request's task ends with it, after uvicorn has logged any traceback.
        REQUEST_ID.set(request_id := secrets.token_hex(6))

        async def observe(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Request-ID"] = request_id
                _record(scope, message, time.perf_counter() - began)
            await send(message)

        return await self._app(scope, receive, observe)


def _record(scope: Scope, answer: Message, seconds: float) -> None:
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    route, status = getattr(scope.get("route"), "path_format", "unknown"), answer["status"]
    REQUESTS.labels(method, route, status).observe(seconds)
    if method not in ("GET", "HEAD", "OPTIONS") or status in (401, 403) or status >= 500:
        # Notes that routes leave on `request.state`.
        notes = scope.get("state", {})
        job_id = scope.get("path_params", {}).get("job_id") if status < 400 else None
        extra = {"job_id": notes.get("job_id", job_id), "owner": notes.get("owner")}
        extra |= {"milliseconds": round(seconds * 1000), "cause": notes.get("cause")}
        log.info("%s %s %d", method, route, status, extra=extra)
