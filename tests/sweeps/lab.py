"""A worker that claims and records through the real code, but computes its scores."""

import math

from app.conductor import Conductor
from app.schemas.events import ProgressEvent
from app.schemas.jobs import Failure, ResumeRequest
from app.schemas.sweeps import SweepRequest
from app.services import control
from app.services.access import SERVERS_OWN
from app.services.attempts import Lease, end_attempt, hold
from app.services.checkpoints import add_checkpoint
from app.services.events import set_progress
from app.services.metrics import add_metrics
from app.services.status import get_job
from app.services.sweeps.control import get_sweep
from app.services.sweeps.submission import submit_sweep
from app.services.sweeps.views import view_sweep
from app.tables import Checkpoint
from tests.database.fleets import insist_on_claim, register, worker
from trainers.config import Timeline
from trainers.protocol import Metrics

RATES = {"optimizer.lr": {"low": 1e-4, "high": 1e-1, "log": True}}


def hill(config, share):
    """Best at a rate of 0.003."""
    return {"accuracy": share / (1 + math.log(config["optimizer"]["lr"] / 0.003) ** 2)}


class Lab:
    def __init__(self, backend, words):
        self.backend, self.words, self.database = backend, words, backend.database
        #: Gives the validation scores for a config at a share of its run, or a Failure.
        self.curve = hill
        self.leases, self.most_at_once = [], 0
        self.conductor = Conductor(backend, lambda: None)
        register(backend, worker("lab", cpu_slots=12))

    def request(self, job=(), **fields):
        base = {"trainer": "text_recognition", "dataset": str(self.words), "preset": "tiny"}
        return SweepRequest(**{"job": base | dict(job), "space": RATES, "seed": 0} | fields)

    def submit(self, job=(), caller=SERVERS_OWN, key=None, **fields):
        self.id = submit_sweep(self.backend, self.request(job, **fields), caller, key)
        return self.id

    def view(self):
        with self.database.read() as session:
            return view_sweep(get_sweep(session, self.id))

    def job(self, job_id):
        with self.database.read() as session:
            return get_job(session, job_id)

    def do(self, change, *arguments, caller=SERVERS_OWN, **options):
        with self.database.write() as session:
            return change(session, caller, *arguments, **options)

    def resume(self, job_id):
        self.do(control.resume, job_id, ResumeRequest())

    def look(self):
        while not self.conductor.look():
            assert not self.conductor._troubled

    def work(self):
        """Take each running job to its next validation, or to its end."""
        for job, attempt in insist_on_claim(self.backend, "lab"):
            self.leases.append(Lease(job.id, attempt.number))
        self.most_at_once = max(self.most_at_once, len(self.leases))
        with self.database.write() as session:
            for lease in sorted(self.leases, key=lambda lease: self.job(lease.job_id).number):
                job, attempt = hold(session, lease)
                stopped = job.stopping or attempt.yielding
                if ending := ("stopped",) if stopped else self._train(session, job):
                    end_attempt(session, job, attempt, *ending)
                    self.leases.remove(lease)

    def _train(self, session, job):
        total = job.config["steps"]
        interval = Timeline(10, total).steps(job.config["evaluate_every"])
        step = min(total, job.progress.get("step", 0) + interval)
        if isinstance(scores := self.curve(job.config, step / total), Failure):
            return "failed", scores
        scores = {f"validation/{name}": value for name, value in scores.items()}
        add_metrics(session, job, [Metrics(step, 0, {"train/loss": 1 / step} | scores)])
        set_progress(session, job, ProgressEvent(step=step, total_steps=total, steps_per_epoch=10))
        best = dict(job.result or {})
        if scores and scores["validation/accuracy"] > best.get("validation/accuracy", -1):
            best = scores | {"best_step": step}
        files = {"key": "none", "checksums": {}, "size": 0, "periodic": True, "created_at": 0}
        about = {"best_step": best.pop("best_step", None), "best_scores": best} | files
        add_checkpoint(
            session, job, Checkpoint(job_id=job.id, step=step, settled_step=step, **about)
        )
        return ("finished",) if step == total else None

    def run(self, until=lambda sweep: sweep.status != "running", works_a_look=1):
        for _ in range(500):
            self.look()
            if until(sweep := self.view()):
                return sweep
            for _ in range(works_a_look):
                self.work()
        raise AssertionError(f"the sweep is stuck: {sweep}")


def statuses(sweep):
    return [trial.status for trial in sweep.trials]
