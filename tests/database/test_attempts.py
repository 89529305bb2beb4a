import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.services.attempts import Lease, LeaseLost, claim, end_lost_attempts, renew
from app.services.fleet import announce
from app.services.status import get_job
from app.tables import Worker
from trainers.protocol import Finished, Metrics
from workers.recorder import Recorder


def worker(name, gpus=0):
    return Worker(id=name, name=name, gpus=gpus, cpu_slots=1)


def take(backend, by, lease_seconds=60, device="cpu"):
    with backend.database.write() as session:
        announce(session, by, 60)
        claimed = claim(session, by, {device: f"{device}:0"}, lease_seconds)
    return claimed and Lease(claimed[0].id, claimed[1].number)


def test_each_job_is_claimed_once(backend, new_job):
    jobs = [new_job() for _ in range(40)]

    def drain(name):
        return list(iter(lambda: take(backend, worker(name)), None))

    with ThreadPoolExecutor(4) as pool:
        leases = [lease for some in pool.map(drain, "abcd") for lease in some]
    assert sorted(lease.job_id for lease in leases) == sorted(jobs)


def test_an_auto_job_waits_for_a_gpu_where_there_is_one(backend, new_job):
    with_gpu, without = worker("a", gpus=1), worker("b")
    take(backend, with_gpu)
    auto, pinned, on_cpu = (
        new_job(),
        new_job(resources={"worker": "b"}),
        new_job(resources={"device": "cpu"}),
    )
    assert [take(backend, without).job_id for _ in range(2)] == [pinned, on_cpu]
    assert take(backend, without) is None
    assert take(backend, with_gpu, device="cuda").job_id == auto


def test_an_expired_lease_that_nobody_took_can_be_renewed(backend, new_job):
    new_job()
    lease = take(backend, worker("a"), lease_seconds=-1)
    with backend.database.write() as session:
        assert renew(session, [lease], 60) == {lease: False}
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
        assert renew(session, [old], 60) == {}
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
