"""A real `traindock serve` with default settings, and the way to its database."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

from app.backend import open_backend
from app.database import Database
from app.services.metrics import add_metrics
from app.services.status import get_job
from app.settings import Settings
from tests.support.daemons import COMMAND, TOKEN, environment
from tests.support.services import Postgres
from trainers.protocol import Metrics

JOB: dict[str, Any] = {"trainer": "text_recognition", "dataset": "words", "preset": "tiny"}
PARKED = JOB | {"resources": {"worker": "absent"}}


class DurablePostgres(Postgres):
    def command(self) -> list[Any]:
        """With fsync, which the tests do without."""
        return [part for part in super().command() if part != "-F"]


def client(url: str, token: str | None = None) -> httpx.Client:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    hooks: Any = {"response": [httpx.Response.raise_for_status]}
    return httpx.Client(
        base_url=url, headers=headers, timeout=600, trust_env=False, event_hooks=hooks
    )


@dataclass(frozen=True)
class Ours:
    api: httpx.Client
    process: psutil.Process
    database: Database
    home: Path
    start_seconds: float

    def park(self) -> str:
        """Submits a job that stays queued."""
        return str(self.api.post("/jobs", json=PARKED).json()["id"])

    def report(self, job_id: str, reports: Sequence[Metrics]) -> None:
        """One transaction, as a worker writes what a job has logged."""
        with self.database.write() as session:
            add_metrics(session, get_job(session, job_id, lock=True), reports)

    def member(self) -> httpx.Client:
        token = self.api.post("/tokens", json={"name": f"t{os.urandom(4).hex()}"}).json()["token"]
        return client(str(self.api.base_url), token)


@contextmanager
def serving(home: Path, database_url: str | None) -> Iterator[Ours]:
    """It has run one job, so the forkserver has imported torch and the images are cached."""
    began = time.perf_counter()
    with subprocess.Popen(
        [*COMMAND, "serve", "--port", "0"],
        env=environment(home=home, database_url=database_url or ""),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().split()[-1]
            seconds = time.perf_counter() - began
            settings = Settings(home=home, database_url=database_url, storage_url=None)
            with client(url, TOKEN) as api, open_backend(settings) as backend:
                api.post("/datasets", json={"name": "words", "sample": "text_recognition"})
                first = api.post("/jobs", json=JOB | {"config": {"steps": 1}})
                api.get(first.headers["Location"], params={"wait": 300})
                yield Ours(api, psutil.Process(server.pid), backend.database, home, seconds)
        finally:
            server.terminate()
