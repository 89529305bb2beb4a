"""Writes into a running server's database what would take too long to train."""

from sqlalchemy import select

from app.database import Database
from app.services.metrics import add_metrics
from app.services.results import set_result
from app.services.status import get_job
from app.settings import Settings
from app.tables import Job
from trainers.protocol import Metrics


class Store:
    def __init__(self, server, model_job):
        self.database, self._model_job = Database(Settings(home=server.home)), model_job

    def add_jobs(self, changes):
        """Copies of a finished job, each with its `id` and other changes."""
        with self.database.write() as session:
            found = session.execute(select(Job.__table__).where(Job.id == self._model_job))
            row = dict(found.mappings().one()) | {"event_count": 0, "log_size": 0, "latest": {}}
            del row["number"]
            jobs = [Job(**row | each, tags=[]) for each in changes]
            session.add_all(jobs)
            session.flush()
            session.expunge_all()  # Or each update would look through all of them.
            for job in jobs:
                set_result(session, job, job.result)

    def job_with_losses(self, losses):
        self.add_jobs([{"id": (job_id := "10550000000a"), "name": "long"}])
        reports = [Metrics(step, 0, {"train/loss": loss}) for step, loss in enumerate(losses, 1)]
        with self.database.write() as session:
            add_metrics(session, get_job(session, job_id), reports)
        return job_id
