"""Saving a server's files: whole or not at all, and only inside the folder that was asked for."""

import os
import secrets
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

import httpx

from traindock.connection import Connection
from traindock.errors import TraindockError


def inside(folder: Path, name: str) -> Path:
    """Where a file that the server names goes. A link in the folder cannot lead out either."""
    spelt = PureWindowsPath(name)  # It knows both separators.
    if spelt.parts and not spelt.anchor and ".." not in spelt.parts and "\0" not in name:
        file = folder / name
        if file.resolve().is_relative_to(folder.resolve()):
            return file
    raise TraindockError(f"the server's file {name!r} would land outside {folder}")


def file_or_folder(to: str | os.PathLike[str]) -> Callable[[httpx.Response], Path]:
    """`to` itself or, if it is a folder, the file in it that the answer names."""
    target = Path(to).expanduser()

    def choose(response: httpx.Response) -> Path:
        if not target.is_dir() and not os.fspath(to).endswith("/"):
            return target
        message = EmailMessage()
        message["Content-Disposition"] = response.headers.get("content-disposition", "")
        # Not hidden, so that an answer cannot replace a shell's start-up file.
        return inside(target, message.get_filename("weights").lstrip("."))

    return choose


class Download:
    """One file. After a cut it goes on from the last byte, if the file is still the same."""

    def __init__(
        self,
        connection: Connection,
        path: str,
        target: Callable[[httpx.Response], Path],
        on_bytes: Callable[[int, int], None],
        **params: Any,
    ) -> None:
        self._connection, self._path, self._params = connection, path, params
        self._target, self._on_bytes = target, on_bytes
        self._part: BinaryIO | None = None
        self._version = ""

    def save(self) -> Path:
        outage = self._connection.outage()
        try:
            while True:
                with outage:
                    return self._attempt(outage.end)
        finally:
            if self._part:
                self._part.close()
                Path(self._part.name).unlink(missing_ok=True)

    def _attempt(self, on_advance: Callable[[], None]) -> Path:
        headers = {"Accept-Encoding": "identity"}
        if self._part and self._version:
            headers |= {"Range": f"bytes={self._part.tell()}-", "If-Range": self._version}
        # From S3, the server fetches and checks the file before it sends the first byte.
        with self._connection.open(
            "GET", self._path, params=self._params, headers=headers, wait_seconds=600
        ) as response:
            file, self._version = self._target(response), response.headers.get("etag", "")
            if not self._part:
                file.parent.mkdir(parents=True, exist_ok=True)
                self._part = file.with_name(f".traindock-{secrets.token_hex(4)}.part").open("xb")
            part, had = self._part, self._part.tell()
            if response.status_code != 206:
                part.truncate(part.seek(0))
            total = part.tell() + int(response.headers.get("content-length", 0))
            for chunk in response.iter_bytes():
                part.write(chunk)
                self._on_bytes(part.tell(), total)
                if part.tell() > had:
                    on_advance()
        part.close()
        os.replace(part.name, file)
        return file
