"""Writes into a running server's database what would take too long to train."""

import json
from types import SimpleNamespace

from sqlalchemy import func, insert, select

from app.services.metrics import add_metrics
from app.services.results import set_result
from app.services.status import get_job
from app.tables import Artifact, Job
from app.tables.listings import Listing, describe
from trainers.protocol import Metrics


class Store:
    def __init__(self, backend, model_job):
        self.database, self._storage, self._model_job = backend.database, backend.storage, model_job

    def add_jobs(self, changes):
        """Copies of a finished job, each with its `id` and other changes."""
        with self.database.write() as session:
            found = session.execute(select(Job.__table__).where(Job.id == self._model_job))
            row = dict(found.mappings().one()) | {"event_count": 0, "log_size": 0, "latest": {}}
            first = session.scalar(select(func.max(Job.number))) + 1
            rows = [row | each | {"number": number} for number, each in enumerate(changes, first)]
            session.execute(insert(Job.__table__), rows)
            jobs = [SimpleNamespace(**each, tags=[]) for each in rows]
            session.execute(insert(Listing), [describe(j) | {"number": j.number} for j in jobs])
            for job in jobs:
                if job.result:
                    set_result(session, job, job.result)

    def job_with_losses(self, losses):
        self.add_jobs([{"id": (job_id := "10550000000a"), "name": "long"}])
        reports = [Metrics(step, 0, {"train/loss": loss}) for step, loss in enumerate(losses, 1)]
        with self.database.write() as session:
            add_metrics(session, get_job(session, job_id), reports)
        return job_id

    def prediction_with_rows(self, rows, file):
        self.add_jobs([{"id": (job_id := "70550000000a"), "kind": "predict", "result": {}}])
        size = file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        self._storage.put(file, key := f"jobs/{job_id}/{file.name}")
        with self.database.write() as session:
            session.add(Artifact(job_id=job_id, path=file.name, key=key, size=size))
        return job_id
