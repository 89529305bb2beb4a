"""What all parts of the client share."""

import os
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from traindock.connection import Connection, route
from traindock.downloads import Download, file_or_folder
from traindock.local import find_home
from traindock.types import Job, OnProgress, SweepSummary

#: A job, or its id.
JobLike = Job | str
PathLike = str | os.PathLike[str]

LONG_POLL_SECONDS = 30
RESUBMIT_SECONDS = 15
PAGE = 1000


def id_of(thing: Job | SweepSummary | str) -> str:
    return thing if isinstance(thing, str) else thing["id"]


def listed(one_or_more: str | Sequence[str]) -> list[str]:
    return [one_or_more] if isinstance(one_or_more, str) else list(one_or_more)


def ignore(_doing: str, _done: int, _total: int) -> None:
    pass


class Base:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        home: PathLike | None = None,
        timeout_seconds: float = 60,
        reconnect_seconds: float = 600,
    ) -> None:
        self._connection = Connection(
            url, token, find_home(home), timeout_seconds, reconnect_seconds
        )
        self._call, self._pages = self._connection.call, self._connection.pages
        self.url = self._connection.url

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def request(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        """Any route's JSON answer, for those that have no method here."""
        return self._call(method, path, json=body, params=params)

    def _submit(self, path: str, request: object, idempotency_key: str | None) -> Any:
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        post = partial(self._call, "POST", path, json=request, headers=headers)
        return self._connection.patiently(post, RESUBMIT_SECONDS)

    def _wait(self, what: str, name: str, done: Callable[[Any], bool], seconds: float) -> Any:
        """Read a job or a sweep until it is `done`."""
        deadline = time.monotonic() + seconds

        def left() -> float:
            return max(0, deadline - time.monotonic())

        def read() -> Any:
            hold, path = min(left(), LONG_POLL_SECONDS), route(f"{what}s", name)
            return self._call("GET", path, params={"wait": hold}, wait_seconds=hold)

        while not done(now := self._connection.patiently(read, left())):
            if not left():
                raise TimeoutError(f"{what} {name} is still {now['status']} after {seconds:g} s")
            time.sleep(min(left(), 0.5))  # For a paused job, the server does not hold its answer.
        return now

    def _download(
        self, path: str, to: PathLike, on_progress: OnProgress | None, **params: Any
    ) -> Path:
        tell = partial(on_progress or ignore, "downloading")
        return Download(self._connection, path, file_or_folder(to), tell, **params).save()
