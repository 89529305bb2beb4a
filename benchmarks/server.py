"""How quickly the embedded server starts, starts jobs, stores and serves.

python -m benchmarks.server [--database-url postgresql://…]   (an empty database)
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil
from sqlalchemy import insert

from app.backend import Backend, open_backend
from app.services.metrics import add_metrics
from app.services.status import get_job
from app.settings import Settings
from app.tables import Job
from trainers.protocol import Metrics

JOB: dict[str, Any] = {"trainer": "text_recognition", "dataset": "words", "preset": "tiny"}
PARKED = JOB | {"resources": {"worker": "absent"}}
FRESH_STEP = """
import torch
net = torch.nn.Linear(8, 8)
optimizer = torch.optim.Adam(net.parameters())
net(torch.ones(8)).sum().backward()
optimizer.step()
print(flush=True)
"""


def show(what: str, value: float, unit: str) -> None:
    print(f"{what:58}{value:12,.{0 if value >= 100 else 1}f} {unit}", flush=True)


def median_ms(action: Callable[[], object], repeats: int = 9) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


@contextmanager
def serving(settings: Settings) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    command = [sys.executable, "-m", "traindock", "serve", "--port", "0", "--no-auth"]
    chosen = {
        "TRAINDOCK_HOME": str(settings.home),
        "TRAINDOCK_DATABASE_URL": settings.database_url or "",
    }
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TRAINDOCK_")} | chosen
    began = time.perf_counter()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().split()[-1]
            show("first start until ready", (time.perf_counter() - began) * 1000, "ms")
            hooks: Any = {"response": [httpx.Response.raise_for_status]}
            with httpx.Client(base_url=url, timeout=300, trust_env=False, event_hooks=hooks) as api:
                yield api, psutil.Process(server.pid)
        finally:
            server.terminate()


def logged(api: httpx.Client, config: dict[str, Any]) -> tuple[float, list[tuple[float, float]]]:
    """When a job was submitted, and when each of its metrics was logged and was seen."""
    began = time.time()
    job_id = api.post("/jobs", json=JOB | {"config": config}).json()["id"]
    with api.stream("GET", f"/jobs/{job_id}/events") as stream:
        lines = (line for line in stream.iter_lines() if '"train/loss"' in line)
        return began, [(json.loads(line[6:])["time"], time.time()) for line in lines]


def time_jobs(api: httpx.Client) -> None:
    def fresh_process() -> float:
        began = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-c", FRESH_STEP], stdout=subprocess.PIPE
        ) as process:
            assert process.stdout and process.stdout.readline()
            return time.perf_counter() - began

    runs = [logged(api, {"steps": 1}) for _ in range(8)][1:]
    show(
        "submission to first step, 4,000 cached images",
        statistics.median(r[1][0][0] - r[0] for r in runs) * 1000,
        "ms",
    )
    show(
        "  a fresh Python process to the first step of one layer",
        statistics.median(fresh_process() for _ in range(5)) * 1000,
        "ms",
    )
    delays = [seen - at for at, seen in logged(api, {"steps": 1000})[1]]
    show("a logged value until a client sees it", statistics.median(delays) * 1000, "ms")


def time_metrics(api: httpx.Client, backend: Backend) -> None:
    job_id, began = api.post("/jobs", json=PARKED).json()["id"], time.perf_counter()
    for start in range(0, 10**6, 2000):
        reports = [Metrics(start + n, 0, {"loss": random.random()}) for n in range(2000)]
        with backend.database.write() as session:
            add_metrics(session, get_job(session, job_id, lock=True), reports)
    show(
        "points stored, one a step, each with its event",
        10**6 / (time.perf_counter() - began),
        "a second",
    )
    show(
        "a million points read as 1,000",
        median_ms(lambda: api.get(f"/jobs/{job_id}/metrics")),
        "ms",
    )


def time_listing(api: httpx.Client, backend: Backend) -> None:
    began = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        job_id, *_ = pool.map(lambda _: api.post("/jobs", json=PARKED).json()["id"], range(600))
    show("submissions, 4 clients", 600 / (time.perf_counter() - began), "a second")
    with backend.database.write() as session:
        job = get_job(session, job_id)
        row = {c.name: getattr(job, c.name) for c in Job.__table__.columns if c.name != "number"}
        session.execute(
            insert(Job), [row | {"id": f"{n:012x}", "status": "cancelled"} for n in range(10**5)]
        )
    for query in "", "?status=queued", "?q=absent":
        show(
            f"GET /jobs{query} among 100,000 jobs",
            median_ms(partial(api.get, f"/jobs{query}")),
            "ms",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url")
    url = parser.parse_args().database_url
    print(f"{os.cpu_count()} cores, {'PostgreSQL' if url else 'SQLite'}")
    with tempfile.TemporaryDirectory() as home:
        settings = Settings(home=Path(home), database_url=url, storage_url=None)
        with serving(settings) as (api, process), open_backend(settings) as backend:
            api.post("/datasets", json={"name": "words", "sample": "text_recognition"})
            time_jobs(api)
            show(
                "the server's process after those jobs (RSS)",
                process.memory_info().rss / 2**20,
                "MiB",
            )
            time_metrics(api, backend)
            time_listing(api, backend)


if __name__ == "__main__":
    main()
