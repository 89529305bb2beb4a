"""What a fleet costs its database: the transactions of workers that tick, claim and report.

python -m benchmarks.fleet postgresql://…/empty_database [--workers 20 100]

Each worker has 8 GPUs with a job on each, and 200 more jobs are queued. The workers take turns
in this one process, so that the database's share of the time can be told from theirs.
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from sqlalchemy import delete

from app.backend import Backend, open_backend
from app.services.attempts import Lease, end_lost_attempts, held_by, renew
from app.services.scheduling import claim
from app.services.workers import announce
from app.settings import Settings
from app.tables import Event, Job, LogChunk, Series, Worker
from trainers.protocol import Metrics, Progress
from workers.recorder import Recorder

GPUS, QUEUED, LEASE_SECONDS, REPEATS = 8, 200, 3600, 200
#: A job reports its progress twice a second; here each report also closes a logging window.
REPORTS_A_SECOND = 2
SERIES = [f"train/{number}" for number in range(10)]


def describe(name: str) -> Worker:
    devices = [{"name": f"cuda:{n}", "type": "cuda", "foreign": False} for n in range(GPUS)]
    return Worker(
        id=name, name=name, address="", trainers=["any"], devices=devices, load={}, closing=False
    )


def fill(backend: Backend, names: list[str]) -> list[Lease]:
    job = {"request_digest": "", "owner": "admin", "priority": 0, "kind": "train", "config": {}}
    job |= {"trainer": "any", "max_retries": 0, "status": "queued", "created_at": 0}
    resources = {"device": "cuda", "devices": 1, "nodes": 1, "worker": None}
    with backend.database.write() as session:
        for table in Job, Worker, Event, LogChunk, Series:
            session.execute(delete(table))
        for name in names:
            announce(session, describe(name), LEASE_SECONDS)
        jobs = range(len(names) * GPUS + QUEUED)
        session.add_all(Job(id=str(number), resources=resources, **job) for number in jobs)
    claims = (each for name in names for each in claim(backend.database, name, LEASE_SECONDS))
    return [Lease(job.id, attempt.number) for job, attempt in claims]


def tick(backend: Backend, name: str) -> None:
    with backend.database.write() as session:
        announce(session, describe(name), LEASE_SECONDS)
        renew(session, [each.lease for each in held_by(session, name)], LEASE_SECONDS)
    with backend.database.write() as session:
        end_lost_attempts(session)
    claim(backend.database, name, LEASE_SECONDS)


def cost(action: Callable[[int], object]) -> tuple[float, float]:
    """CPU milliseconds for one call: in PostgreSQL, which must run on this machine, and here."""

    def spent() -> tuple[float, float]:
        servers = (each for each in psutil.process_iter(["name"]) if each.name() == "postgres")
        return sum(sum(each.cpu_times()[:2]) for each in servers), time.process_time()

    before = spent()
    for number in range(REPEATS):
        action(number)
    there, here = ((b - a) / REPEATS * 1000 for a, b in zip(before, spent(), strict=True))
    return there, here


def measure(backend: Backend, count: int) -> None:
    names = [f"w{number}" for number in range(count)]
    home = backend.settings.home
    recorders = [Recorder(backend, each, home, threading.Event()) for each in fill(backend, names)]

    def report(step: int) -> None:
        values = Metrics(step, time.time(), dict.fromkeys(SERIES, 0.5))
        recorders[step % GPUS].record(["a line\n", Progress("training", step, 10**6), values])

    ticking, reporting = cost(lambda n: tick(backend, names[n % count])), cost(report)
    cores = count * (ticking[0] + GPUS * REPORTS_A_SECOND * reporting[0]) / 1000
    print(f"{count:8}{ticking[0]:10.1f}{reporting[0]:10.1f}{cores:16.2f}{ticking[1]:16.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database_url")
    parser.add_argument("--workers", type=int, nargs="+", default=[20, 100])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        # A database that is in use belongs to another storage, and is refused.
        settings = Settings(home=Path(home), database_url=arguments.database_url, storage_url=None)
        with open_backend(settings) as backend:
            print(f"{'workers':8}{'tick ms':>10}{'report ms':>10}{'database cores':>16}", end="")
            print(f"{'worker tick ms':>16}")
            for count in arguments.workers:
                measure(backend, count)


if __name__ == "__main__":
    main()
