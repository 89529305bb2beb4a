"""The workers that are alive, and which of them a job can use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.database import now
from app.tables import Job, Json, Worker

DeviceType = Literal["cuda", "cpu"]
FORGOTTEN_AFTER_SECONDS = 24 * 3600


def announce(session: Session, worker: Worker, lease_seconds: float) -> None:
    session.merge(worker).alive_until = now(session) + lease_seconds


def withdraw(session: Session, worker_id: str) -> None:
    long_gone = Worker.alive_until < now(session) - FORGOTTEN_AFTER_SECONDS
    session.execute(delete(Worker).where((Worker.id == worker_id) | long_gone))


@dataclass(frozen=True)
class Fleet:
    workers: Sequence[Worker]
    time: float

    @classmethod
    def read(cls, session: Session) -> "Fleet":
        time = now(session)
        return cls(session.scalars(select(Worker).where(Worker.alive_until > time)).all(), time)

    def _allowed(self, resources: Json) -> list[Worker]:
        return [worker for worker in self.workers if resources["worker"] in (None, worker.name)]

    def device_type(self, resources: Json) -> DeviceType:
        """An `auto` job waits for a busy GPU, since a CPU would take it far longer."""
        if resources["device"] == "auto":
            return "cuda" if any(worker.gpus for worker in self._allowed(resources)) else "cpu"
        return "cuda" if resources["device"] == "cuda" else "cpu"

    def explain_wait(self, job: Job) -> str:
        if awaited := next((need for need in job.needs if need.awaited), None):
            return f"job {awaited.source_id} to succeed, for its weights"
        if job.not_before > self.time:
            return (
                f"retry {job.retries} of {job.max_retries}, in {job.not_before - self.time:.0f} s"
            )
        workers, name = self._allowed(job.resources), job.resources["worker"]
        if not workers:
            return (
                f"the worker {name!r}, which is not running"
                if name
                else "a worker; none is running"
            )
        if self.device_type(job.resources) == "cuda":
            return (
                "a free GPU" if any(w.gpus for w in workers) else "a GPU; no running worker has one"
            )
        has_slots = any(worker.cpu_slots for worker in workers)
        return "a free CPU slot" if has_slots else "a CPU slot; no running worker has one"
