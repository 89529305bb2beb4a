"""Every error leaves as application/problem+json."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.database import UNAVAILABLE
from app.errors import Invalid, Problem, first_line
from app.storage import StorageUnavailable
from trainers.errors import is_disk_full

MEDIA_TYPE = "application/problem+json"
LONG_UPLOAD_BYTES = 2**26
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    body = {
        "status": problem.status,
        "title": HTTPStatus(problem.status).phrase,
        "code": problem.code,
        "detail": str(problem),
        "errors": problem.errors,
    }
    return Response(
        json.dumps(body), problem.status, headers or HEADERS.get(problem.status), MEDIA_TYPE
    )


def _translate(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            cause = f"{first['ctx']['error']} at character {first['loc'][1]}"
            return Invalid({"body": f"this is not JSON: {cause}"})
        return Invalid.of([each | {"loc": each["loc"][1:]} for each in error.errors()])
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return Problem(error.status_code, code, f"{error.detail}; /docs describes the API")
    if isinstance(error, ClientDisconnect):
        return Problem(400, "bad_request", "the request's body was cut short")
    if is_disk_full(error):
        return Problem(507, "disk_full", "the server's disk is full; free some space and try again")
    if isinstance(error, (*UNAVAILABLE, StorageUnavailable)):
        what = "storage" if isinstance(error, StorageUnavailable) else "database"
        return Problem(503, "unavailable", f"the {what} is unavailable; try again shortly")
    return Problem(500, "internal", "the server failed; its log has the cause")


def handle_problems(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        response = problem_response(_translate(error), getattr(error, "headers", None))
        if response.status_code >= 500:
            request.state.cause = first_line(error)
        size = int(request.headers.get("content-length", 0))
        if size > LONG_UPLOAD_BYTES or response.status_code == 413:
            # Many clients read an answer only when they have sent all, or can send no more.
            response.headers["Connection"] = "close"
        return response

    expected = Problem, RequestValidationError, HTTPException, ClientDisconnect, StorageUnavailable
    for kind in *expected, *UNAVAILABLE, Exception:
        app.add_exception_handler(kind, handle)
