"""Workers that exist only in the database, and claim through the real code."""

import time

from app.schemas.jobs import Failure
from app.services.attempts import Lease, end_attempt, hold
from app.services.scheduling import Contended, claim
from app.services.workers import announce
from app.tables import Worker


def worker(name, gpus=0, cpu_slots=1, foreign=(), trainers=("text_recognition",)):
    names = [f"cuda:{n}" for n in range(gpus)] + [f"cpu:{n}" for n in range(cpu_slots)]
    return Worker(
        id=name,
        name=name,
        address="127.0.0.1",
        trainers=list(trainers),
        devices=[
            {"name": each, "type": each.split(":")[0], "model": "", "foreign": each in foreign}
            for each in names
        ],
        load={"cpu_percent": 0, "memory_gb": 1, "memory_used_gb": 0},
        closing=False,
    )


def register(backend, *workers):
    with backend.database.write() as session:
        for each in workers:
            announce(session, each, 3600)
    return workers


def insist_on_claim(backend, worker_id, lease_seconds=3600):
    while True:
        try:
            return claim(backend.database, worker_id, lease_seconds)
        except Contended:
            time.sleep(0.05)  # As a worker does, or its plans would only slow the lock's holder.


def take_all(backend, by, lease_seconds=3600):
    """The leases, by job."""
    register(backend, by)
    claimed = insist_on_claim(backend, by.id, lease_seconds)
    return {job.id: Lease(job.id, attempt.number) for job, attempt in claimed}


def take(backend, by, lease_seconds=3600):
    """The lease of the only job that starts, if any does."""
    (lease,) = take_all(backend, by, lease_seconds).values() or [None]
    return lease


def end(backend, lease, outcome="finished"):
    failure = Failure(code="killed", message="it died") if outcome == "killed" else None
    with backend.database.write() as session:
        end_attempt(session, *hold(session, lease), outcome, failure)
