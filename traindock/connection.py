"""Requests to one server: its address, the token, errors, and waiting out a restart."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from traindock.errors import ApiError, TraindockError, Unreachable
from traindock.local import LocalServer

log = logging.getLogger("traindock")
T = TypeVar("T")

DEFAULT_URL = "http://localhost:8000"
CONNECT_SECONDS = 5
LONGEST_PAUSE_SECONDS = 3
#: From the server while its database is away, or from a proxy while the server is.
AWAY = 502, 503, 504


def route(*parts: str) -> str:
    """A path in which no name can act as a separator, a query or a step up."""
    for part in parts:
        if part in ("", ".", "..") or "/" in part:
            raise TraindockError(f"{part!r} cannot be a name")
    return "".join(f"/{quote(os.fsencode(part), safe='')}" for part in parts)


def _parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL((text if "://" in text else f"http://{text}").strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            # People paste the dashboard's address.
            return url.copy_with(path=url.path.rstrip("/"), query=None, fragment=None)
    raise TraindockError(f"{text!r} is not a server's URL; give one such as http://host:8000")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class Connection:
    def __init__(
        self,
        url: str | None,
        token: str | None,
        home: Path,
        timeout_seconds: float,
        reconnect_seconds: float,
    ) -> None:
        local = LocalServer.running_in(home)
        url = url or os.environ.get("TRAINDOCK_URL")
        self._url = _parse_url(url or str(local.url if local else DEFAULT_URL))
        self.url = str(self._url.copy_with(username=None, password=None))
        self._token = (token or os.environ.get("TRAINDOCK_TOKEN") or "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise TraindockError("the token holds a character that none has; copy it again")
        self._home, self._was_local, self._reached = home, False, False
        self.reconnect_seconds = reconnect_seconds
        # Given a transport, httpx takes no proxy from the environment. One would see the token.
        direct = _is_loopback(self._url.host) or bool(local and local.answers_at(self._url))
        # Loading the certificates takes longer than most commands, and plain HTTP uses none.
        transport = httpx.HTTPTransport(verify=self._url.scheme == "https") if direct else None
        self._direct = direct
        self._http = httpx.Client(
            base_url=self._url,
            auth=self._authorize,
            timeout=httpx.Timeout(timeout_seconds, connect=min(timeout_seconds, CONNECT_SECONDS)),
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def _authorize(self, request: httpx.Request) -> httpx.Request:
        if token := self._token or self._admin_token(request):
            request.headers["Authorization"] = f"Bearer {token}"
        return request

    def _admin_token(self, request: httpx.Request) -> str | None:
        """Decided for each request: once the server has stopped, anyone can take its port."""
        local = LocalServer.running_in(self._home) if self._direct else None
        if local and local.answers_at(self._url):
            self._was_local = True
            # `localhost` has two addresses, and something else may listen on the other.
            request.url = request.url.copy_with(host=local.url.host)
            return local.admin_token()
        if self._was_local:
            raise httpx.ConnectError("it has stopped")
        return None

    @contextmanager
    def open(
        self, method: str, path: str, *, wait_seconds: float | None = 0, **options: Any
    ) -> Iterator[httpx.Response]:
        """A good answer, its body unread. `wait_seconds` may pass in silence; None is no limit."""
        if wait_seconds != 0:
            usual = self._http.timeout
            read = wait_seconds and wait_seconds + (usual.read or 0)
            options["timeout"] = httpx.Timeout(**usual.as_dict() | {"read": read})
        if params := options.pop("params", None):
            options["params"] = {key: value for key, value in params.items() if value is not None}
        try:
            with self._http.stream(method, f"/{path.lstrip('/')}", **options) as response:
                self._reached = True
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            cause = str(error).rpartition("] ")[2].rstrip(".") or "no answer"
            hint = "" if self._reached else "; start `traindock serve`, or set TRAINDOCK_URL"
            raise Unreachable(f"cannot reach the server at {self.url} ({cause}){hint}") from None

    def _refusal(self, response: httpx.Response) -> TraindockError:
        response.read()
        status = response.status_code
        if response.headers.get("content-type") == "application/problem+json":
            problem = response.json()
        else:
            moved = f"; it points to {to}" if (to := response.headers.get("location")) else ""
            detail = f"{self.url} answered {status} {response.reason_phrase}{moved}"
            problem = {"code": "unexpected_answer", "detail": detail}
        if status in AWAY:
            return Unreachable(problem["detail"])
        if status == 401 and self._token:
            problem["detail"] = f"{self.url} does not know this token; it is wrong or revoked"
        elif status == 401:
            problem["detail"] = (
                f"{self.url} needs a token; set TRAINDOCK_TOKEN or, for a server of your own, "
                "TRAINDOCK_HOME"
            )
        return ApiError(status, problem["code"], problem["detail"], problem.get("errors", ()))

    def call(self, method: str, path: str, **options: Any) -> Any:
        with self.open(method, path, **options) as response:
            content = response.read()
        try:
            return response.json() if content else None
        except ValueError:
            raise TraindockError(f"{self.url} does not answer as a traindock server does") from None

    def pages(self, path: str, **params: Any) -> Iterator[Any]:
        while True:
            page = self.call("GET", path, params=params)
            yield from page["items"]
            if not (cursor := page["next"]):
                return
            params["cursor"] = cursor

    def outage(self, seconds: float | None = None) -> "Outage":
        limit = self.reconnect_seconds if seconds is None else min(seconds, self.reconnect_seconds)
        return Outage(lambda: limit if self._reached else 0)

    def patiently(self, attempt: Callable[[], T], seconds: float | None = None) -> T:
        """Repeat something that is safe to repeat, until the server is back."""
        outage = self.outage(seconds)
        while True:
            with outage:
                return attempt()


class Outage:
    """Swallows `Unreachable` and pauses, until the server has been away for too long.

    A server that has never answered is not waited for: its address is probably wrong.
    """

    def __init__(self, limit_seconds: Callable[[], float]) -> None:
        self._limit_seconds = limit_seconds
        self._since: float | None = None

    def end(self) -> None:
        self._since = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        if not isinstance(error, Unreachable):
            return False
        now, first = time.monotonic(), self._since is None
        self._since = self._since or now
        lasted = now - self._since
        if lasted >= self._limit_seconds():
            return False
        if first:
            log.warning("%s; trying again", error)
        time.sleep(min(0.1 + lasted / 4, LONGEST_PAUSE_SECONDS))
        return True
