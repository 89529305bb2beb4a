from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from threading import Event

import pytest
from sqlalchemy import event, select

from app.conductor import Conductor
from app.errors import Conflict, Forbidden
from app.schemas.catalogue import DatasetRequest
from app.services import control, datasets, named
from app.services.access import SERVERS_OWN, Caller
from app.services.attempts import ask_to_yield
from app.services.checkpoints import checkpoints_of
from app.services.sweeps.control import cancel_sweep, delete_sweep
from app.services.sweeps.views import SweepFilter, list_sweeps
from app.tables import Dataset, Job, Token
from tests.support.services import eventually
from tests.sweeps.conftest import on_both_databases
from tests.sweeps.lab import statuses


def job_ids(lab):
    with lab.database.read() as session:
        return list(session.scalars(select(Job.id).order_by(Job.number)))


def share_words(lab):
    request = DatasetRequest(name="words", path=str(lab.words))
    datasets.create_dataset(lab.backend, request, SERVERS_OWN)
    return {"dataset": "words"}


@on_both_databases
def test_servers_side_by_side_lose_and_double_no_trial(lab, caplog):
    lab.submit(parallel=3, trials=6, sampler="random")
    over = Event()

    def serve():
        conductor = Conductor(lab.backend, lambda: None)
        while not over.wait(conductor.look() / 10):
            pass

    with ThreadPoolExecutor() as threads:
        servers = [threads.submit(serve) for _ in range(3)]
        try:
            eventually(lambda: lab.work() or lab.view().status != "running")
        finally:
            over.set()
    assert [each.result() for each in servers] == [None] * 3 and not caplog.records
    sweep = lab.view()
    assert [trial.job for trial in sweep.trials] == job_ids(lab) and len(sweep.trials) == 6
    assert sweep.status == "succeeded" and lab.most_at_once <= 3


def test_a_server_may_die_before_any_commit(lab):
    class Killed(BaseException):
        pass

    commits = count()

    def die(_connection):
        if next(commits) % 5 in (0, 2):
            raise Killed

    def look():
        event.listen(lab.database.writer, "commit", die)
        for _ in range(6):
            with suppress(Killed):
                Conductor(lab.backend, lambda: None).look()
        event.remove(lab.database.writer, "commit", die)

    lab.submit(trials=4, parallel=2, sampler="random")
    undisturbed, earlier = lab.run(), job_ids(lab)
    lab.submit(trials=4, parallel=2, sampler="random")
    lab.look = look
    sweep = lab.run()
    assert earlier + [trial.job for trial in sweep.trials] == job_ids(lab)
    for one, other in zip(sweep.trials, undisturbed.trials, strict=True):
        assert (one.params, one.status, one.value) == (other.params, other.status, other.value)


@on_both_databases
def test_a_sweep_goes_on_whatever_is_done_to_its_trials(lab):
    lab.submit(trials=8, parallel=5)
    lab.look()
    paused, cancelled, deleted, preempted, _ = (trial.job for trial in lab.view().trials)
    lab.do(control.stop, paused, "pause")
    lab.do(control.stop, cancelled, "cancel")
    lab.do(control.delete_job, deleted)
    lab.work()
    with lab.database.write() as session:
        ask_to_yield(session, [preempted], "preempted")
    lab.work()
    sweep = lab.run(until=lambda sweep: sweep.ended_trials == 7)
    assert statuses(sweep)[:3] == ["paused", "cancelled", "deleted"] and sweep.status == "running"
    assert sorted(statuses(sweep)[3:]) == ["pruned"] * 4 + ["succeeded"]

    pruned = next(trial for trial in sweep.trials if trial.status == "pruned")
    lab.resume(pruned.job)
    lab.resume(paused)
    sweep = lab.run()
    assert sweep.trials[pruned.number - 1].status == "succeeded"
    assert sweep.status == "succeeded" and statuses(sweep)[0] in ("pruned", "succeeded")

    best = sweep.best
    lab.do(control.delete_job, best)
    assert lab.view().best not in (None, best)
    assert [trial.value for trial in lab.view().trials] == [trial.value for trial in sweep.trials]


@on_both_databases
def test_cancelling_and_deleting(lab):
    stranger = Caller("speech", "member")
    for with_jobs in False, True:
        before = job_ids(lab)
        lab.submit(parallel=2)
        lab.run(until=lambda sweep: statuses(sweep)[1:] == ["waiting", "running", "running"])
        with pytest.raises(Conflict, match="cancel it first"):
            lab.do(delete_sweep, lab.id, jobs=with_jobs)
        with pytest.raises(Forbidden):
            lab.do(cancel_sweep, lab.id, caller=stranger)
        lab.do(cancel_sweep, lab.id)
        lab.work()
        sweep = lab.run()
        assert (sweep.status, statuses(sweep)) == ("cancelled", ["cancelled"] * 4)
        with pytest.raises(Forbidden):
            lab.do(delete_sweep, lab.id, jobs=with_jobs, caller=stranger)
        lab.do(delete_sweep, lab.id, jobs=with_jobs)
        assert job_ids(lab) == before + [trial.job for trial in sweep.trials if not with_jobs]
    lab.resume(before[0])


def test_trials_keep_the_limits_of_a_token_that_is_gone(lab):
    member = Caller("vision", "member", Token(max_priority=0, max_devices=1))
    lab.submit(share_words(lab), member, trials=3, parallel=3)
    sweep = lab.run()
    assert lab.most_at_once == 1 and {lab.job(t.job).owner for t in sweep.trials} == {"vision"}


def test_what_later_trials_need_cannot_be_deleted(lab):
    lab.submit(trials=1)
    source = lab.run().best
    lab.submit(share_words(lab) | {"weights": source})
    assert lab.view().job["weights"] == f"{source}@40"
    check = partial(datasets.check_deletion, SERVERS_OWN)
    deletions = (
        partial(named.remove, lab.backend, Dataset, "words", check),
        partial(lab.do, control.delete_job, source),
    )
    for delete in deletions:
        with pytest.raises(Conflict, match=f"sweep {lab.id} needs"):
            delete()
    lab.do(cancel_sweep, lab.id)
    for delete in deletions:
        delete()


def test_a_running_job_keeps_the_checkpoint_that_a_sweep_starts_from(lab):
    lab.submit({"config": {"keep_checkpoints": 0}}, trials=1)
    source = lab.run(until=lambda sweep: sweep.trials[0].step == 4).trials[0].job
    lab.submit({"weights": f"{source}@4"})
    for _ in range(4):
        lab.work()
    with lab.database.read() as session:
        assert [each.step for each in checkpoints_of(session, source)] == [20, 16, 4]


def test_a_dataset_that_has_gone_ends_the_sweep_with_the_cause(lab, own_words):
    lab.submit({"dataset": str(own_words)})
    own_words.rename(own_words.with_name("moved"))
    assert "there is no folder" in lab.run().error.message


def test_sweeps_are_listed_in_pages(lab):
    made = [lab.submit() for _ in range(3)]
    lab.do(cancel_sweep, made[1])
    with lab.database.read() as session:
        first = list_sweeps(session, SweepFilter(limit=2))
        second = list_sweeps(session, SweepFilter(limit=2, cursor=first.next))
        (cancelled,) = list_sweeps(session, SweepFilter(status=["cancelled"])).items
    assert [each.id for each in first.items + second.items] == made[::-1] and second.next is None
    assert cancelled.id == made[1]
