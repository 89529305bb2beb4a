import threading

import pytest

from app.services.attempts import Lease, LeaseLost, end_lost_attempts, held_by, renew
from app.services.status import get_job
from tests.database.fleets import take, worker
from trainers.protocol import Finished, Metrics
from workers.recorder import Recorder


def test_an_expired_lease_that_nobody_took_can_be_renewed(backend, new_job):
    new_job()
    lease = take(backend, worker("a"), lease_seconds=-1)
    with backend.database.write() as session:
        renew(session, [lease], 60)
        assert end_lost_attempts(session) == 0


def test_after_a_takeover_the_old_attempt_changes_nothing(backend, new_job, tmp_path):
    job_id = new_job()
    old = take(backend, worker("a"), lease_seconds=-1)
    with backend.database.write() as session:
        assert end_lost_attempts(session) == 1
    assert take(backend, worker("b")) == Lease(job_id, 2)
    with pytest.raises(LeaseLost):
        Recorder(backend, old, tmp_path, threading.Event()).record([Finished({"best_step": 1})])
    with backend.database.write() as session:
        renew(session, [old], 60)
        assert held_by(session, "a") == []
        assert (get_job(session, job_id).status, get_job(session, job_id).result) == (
            "running",
            None,
        )


def test_a_batch_whose_commit_went_unanswered_is_not_written_twice(backend, new_job, tmp_path):
    job_id = new_job()
    lease = take(backend, worker("a"))
    for _ in range(2):  # The second recorder knows as little of the first commit as a retry would.
        Recorder(backend, lease, tmp_path, threading.Event()).record(
            ["once\n", Metrics(1, 0, {"loss": 1})]
        )
    with backend.database.read() as session:
        assert get_job(session, job_id).log_size == len("once\n")
