"""What happens to a request before it reaches a route."""

import re
from collections.abc import Collection
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.errors import Problem, TooLarge
from app.nesting import refuse_unwieldy_json
from app.routes.problems import problem_response

MAX_JSON_BYTES = 2**20


class JsonBodies:
    """POST and PATCH bodies are small JSON whatever they claim, so that plain `curl -d` works."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("POST", "PATCH") or scope["path"] == "/predict":
            return await self._app(scope, receive, send)
        body, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message["body"]
            more = message.get("more_body", False)
            if len(body) > MAX_JSON_BYTES:
                refusal = TooLarge("a JSON body can be at most 1 MiB; upload data with PUT")
                return await problem_response(refusal)(scope, receive, send)
        try:
            refuse_unwieldy_json(bytes(body))
        except Problem as problem:
            return await problem_response(problem)(scope, receive, send)
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        unread = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


class LocalOnly:
    """Without tokens, this keeps web pages out, those that rebind their DNS name included."""

    def __init__(self, app: ASGIApp, origins: Collection[str]) -> None:
        self._app, self._origins = app, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not self._is_local(Headers(scope=scope)):
            refusal = Problem(403, "foreign_origin", "with --no-auth only local clients are served")
            return await problem_response(refusal)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _is_local(self, headers: Headers) -> bool:
        host = headers.get("host", "")
        name = re.sub(r":[0-9]+$", "", host).strip("[]")
        return is_loopback(name) and headers.get("origin") in (
            None,
            f"http://{host}",
            *self._origins,
        )
