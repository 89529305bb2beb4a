"""Workers whose plugins differ, or hang."""

import json
import threading

import pytest

from app.schemas.jobs import JobRequest
from app.services.access import SERVERS_OWN
from app.services.submission import submit
from app.services.trainers import get_descriptor, publish
from app.services.workers import set_draining
from tests.database.conftest import backend, settings  # noqa: F401
from tests.database.fleets import register, take, worker
from tests.plugins.conftest import SAMPLES
from trainers.engine.isolated import warm_forks
from trainers.engine.plugins import load_plugin
from trainers.errors import JobError
from workers.child import Errand
from workers.errands import run_errand


def test_jobs_go_to_the_workers_with_the_newest_version(backend, tmp_path):  # noqa: F811
    publication = json.loads(load_plugin(str(SAMPLES)).publications["noisy"])

    def having(version, **devices):
        with backend.database.write() as session:
            since = publish(session, [json.dumps(publication | {"version": version})])
        row = worker(version, trainers=["noisy"], **devices)
        state = {"trainers": ["noisy"], "version": version, "since": since, "error": None}
        row.plugins = [state | {"source": "/noisy.py"}]
        return row

    def new_job(**resources):
        request = JobRequest(trainer="noisy", dataset=str(tmp_path), resources=resources)
        return submit(backend, request, SERVERS_OWN, None)

    def offered():
        with backend.database.read() as session:
            return get_descriptor(session, "noisy", "trainer").version

    old, new = having("old", cpu_slots=4), having("new")
    without = worker("without", gpus=1)
    register(backend, old, new, without)
    job, large = new_job(), new_job(devices=2)
    assert offered() == "new" and "that new has; update it on old" in large.waiting_for
    assert take(backend, without) is None and take(backend, old) is None
    assert take(backend, new).job_id == job.id
    pinned = new_job(worker="old")
    assert take(backend, old).job_id == pinned.id

    with backend.database.write() as session:
        set_draining(session, "new", True)
    assert offered() == "old" and take(backend, old).job_id == large.id


def test_code_that_hangs_is_ended_and_its_place_logged(caplog):
    warm_forks()
    with caplog.at_level("INFO"), pytest.raises(JobError, match="not finished after 2 s"):
        run_errand(Errand("time:sleep", (600,)), "a plugin", 2, threading.Event())
    assert "in run" in caplog.text
