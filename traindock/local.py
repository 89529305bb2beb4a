"""The server that this user runs on this machine, and its admin token."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx
import psutil
from platformdirs import user_data_path

#: Where a server is reached, by what it was told to listen on.
LOOPBACK = {"0.0.0.0": "127.0.0.1", "localhost": "127.0.0.1", "::": "::1"}


def find_home(home: str | os.PathLike[str] | None) -> Path:
    chosen = home or os.environ.get("TRAINDOCK_HOME") or user_data_path("traindock")
    return Path(chosen).expanduser().absolute()


@dataclass(frozen=True)
class LocalServer:
    home: Path
    url: httpx.URL

    @classmethod
    def running_in(cls, home: Path) -> Self | None:
        if sys.platform == "win32":  # No server runs there, and signal 0 is Ctrl-C.
            return None
        with suppress(OSError, ValueError, KeyError, httpx.InvalidURL, psutil.Error):
            note = json.loads((home / "server.json").read_bytes())
            os.kill(note["pid"], 0)  # No signal: it only fails if the process is gone.
            if "serve" not in psutil.Process(note["pid"]).cmdline():  # Its id was used again.
                return None
            url = httpx.URL(note["url"])
            return cls(home, url.copy_with(host=LOOPBACK.get(url.host, url.host)))
        return None

    def answers_at(self, url: httpx.URL) -> bool:
        """Any other loopback port may be a tunnel to another host, or another user's server."""
        hosts = {self.url.host} | ({"localhost"} if self.url.host in LOOPBACK.values() else set())
        return url.host in hosts and url.copy_with(host=self.url.host) == self.url

    def admin_token(self) -> str | None:
        if token := os.environ.get("TRAINDOCK_ADMIN_TOKEN"):
            return token
        with suppress(OSError):
            return (self.home / "admin_token").read_text().strip()
        return None
