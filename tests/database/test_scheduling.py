import pytest
from sqlalchemy import func, select

from app.database import AdvisoryLock
from app.services.access import Caller
from app.services.attempts import end_lost_attempts, held_by, hold
from app.services.jobs import view_job
from app.services.scheduling import QUEUE_PAGE, Contended, claim
from app.services.status import get_job
from app.services.workers import list_workers, set_draining, withdraw
from app.tables import Token
from tests.database.fleets import end, register, take, take_all, worker


@pytest.fixture
def view(backend):
    def read(job_id):
        with backend.database.read() as session:
            return view_job(session, get_job(session, job_id))

    return read


def stopping(backend, by):
    with backend.database.read() as session:
        return {each.lease.job_id for each in held_by(session, by.id) if each.stopping}


def test_the_highest_priority_goes_first_and_then_the_oldest(backend, new_job):
    low, first, high, second = (new_job(priority=priority) for priority in (-1, 0, 5, 0))
    assert list(take_all(backend, worker("a", cpu_slots=4))) == [high, first, second, low]


def test_an_auto_job_waits_for_a_gpu_where_there_is_one(backend, new_job):
    with_gpu, without = register(backend, worker("a", 1, 0), worker("b", cpu_slots=4))
    auto, on_gpu = new_job(), new_job(resources={"device": "cuda"})
    pinned, on_cpu = new_job(resources={"worker": "b"}), new_job(resources={"device": "cpu"})
    assert list(take_all(backend, without)) == [pinned, on_cpu]
    end(backend, take_all(backend, with_gpu)[auto])
    assert list(take_all(backend, with_gpu)) == [on_gpu]


def test_fractions_fill_one_gpu_before_the_next(backend, new_job, view):
    jobs = [new_job(resources={"devices": share}) for share in (0.5, 0.25, 1, 0.5, 0.25)]
    take_all(backend, worker("a", gpus=2))
    with backend.database.read() as session:
        first, second, _ = list_workers(session)[0].devices
    assert (first.jobs, second.jobs) == ({jobs[0]: 0.5, jobs[1]: 0.25, jobs[4]: 0.25}, {jobs[2]: 1})
    assert view(jobs[3]).waiting_for == "room for 0.5 of a GPU"


def test_a_gpu_that_another_program_fills_is_not_handed_out(backend, new_job, view):
    first, second = new_job(), new_job()
    take_all(backend, worker("a", gpus=2, foreign=["cuda:0"]))
    assert view(first).attempts[0].device == "cuda:1"
    assert view(second).waiting_for == "a free GPU; other programs fill 1"


def test_small_jobs_fill_a_gap_and_give_way_when_the_large_one_can_start(backend, new_job, view):
    box = worker("a", gpus=4)
    older, large = new_job(), new_job(resources={"devices": 4})
    small = [new_job() for _ in range(4)]
    running = take_all(backend, box)
    assert list(running) == [older, *small[:3]]
    assert (stopping(backend, box), view(large).waiting_for) == (set(), "4 free GPUs on one worker")

    end(backend, running.pop(older))
    assert take_all(backend, box) == {}
    assert stopping(backend, box) == set(small[:3])
    assert view(large).waiting_for.endswith("to save and make room")
    for lease in running.values():
        assert take_all(backend, box) == {}
        end(backend, lease, "stopped")
    assert list(take_all(backend, box)) == [large]
    assert view(small[0]).attempts[0].detail == f"preempted by job {large}"


def test_a_higher_priority_preempts_the_lowest_and_youngest_only(backend, new_job):
    box = worker("a", cpu_slots=3)
    _, _, youngest = (new_job(priority=priority) for priority in (1, 0, 0))
    running = take_all(backend, box)
    new_job()
    assert (take(backend, box), stopping(backend, box)) == (None, set())
    urgent = new_job(priority=2)
    for _ in range(3):
        assert (take(backend, box), stopping(backend, box)) == (None, {youngest})
    end(backend, running[youngest], "stopped")
    assert list(take_all(backend, box)) == [urgent]


def test_a_victim_that_frees_enough_spares_the_others(backend, new_job):
    box = worker("a", gpus=4)
    large, _ = new_job(resources={"devices": 3}), new_job()
    take_all(backend, box)
    new_job(resources={"devices": 2}, priority=5)
    assert (take(backend, box), stopping(backend, box)) == (None, {large})


def test_a_small_job_leaves_an_empty_worker_to_a_large_one(backend, new_job):
    used, empty = register(backend, worker("a", gpus=2), worker("b", gpus=2))
    new_job(priority=-1)
    take(backend, used)
    small, large = new_job(), new_job(resources={"devices": 2})
    assert (list(take_all(backend, empty)), list(take_all(backend, used))) == ([large], [small])


def test_a_job_that_comes_back_preempts_none_of_its_priority(backend, new_job):
    a, b = register(backend, worker("a"), worker("b"))
    new_job(), new_job()
    crashed, _ = take(backend, a), take(backend, b)
    end(backend, crashed, "killed")
    with backend.database.write() as session:
        withdraw(session, "a")
    assert (take(backend, b), stopping(backend, b)) == (None, set())


def test_a_job_on_several_nodes_gets_all_of_them_or_none(backend, new_job, view):
    a, b = register(backend, worker("a", gpus=2), worker("b", gpus=2))
    new_job()
    wide = new_job(resources={"devices": 2, "nodes": 2})
    single = take(backend, a)
    assert take(backend, b) is None
    assert view(wide).waiting_for == "2 free GPUs on each of 2 workers"
    end(backend, single)
    lease = take(backend, b)
    nodes = [(node.worker, node.devices) for node in view(wide).attempts[0].nodes]
    assert nodes == [("b", ["cuda:0", "cuda:1"]), ("a", ["cuda:0", "cuda:1"])]

    with backend.database.write() as session:
        hold(session, lease)[1].meeting = {}
        withdraw(session, "a")
        assert end_lost_attempts(session) == 1
    assert view(wide).attempts[0].detail == "the worker a stopped answering"


def test_a_tokens_cap_holds_its_jobs_back_in_their_order(backend, new_job, view):
    capped, box = Caller("team", "admin", Token(max_devices=2)), worker("a", gpus=8)
    first, double, last = (new_job(capped, resources={"devices": n}) for n in (1, 2, 1))
    other = new_job()
    running = take_all(backend, box)
    assert list(running) == [first, other]
    assert view(double).waiting_for == "its owner's jobs, which use 1 of the 2 devices allowed"
    assert view(last).waiting_for.startswith(f"its owner's job {double}, which is ahead")
    end(backend, running[first])
    assert list(take_all(backend, box)) == [double]
    assert view(last).status == "queued"


@pytest.mark.parametrize("settings", ["postgresql"], indirect=True)
def test_a_worker_gives_up_on_a_lock_whose_holder_is_frozen(backend, new_job):
    job_id, (box,) = new_job(), register(backend, worker("a"))
    with backend.database.write() as frozen:
        frozen.scalar(select(func.pg_advisory_xact_lock(AdvisoryLock.SCHEDULING.value)))
        with pytest.raises(Contended):
            claim(backend.database, box.id, 60)
    assert take(backend, box).job_id == job_id


def test_a_long_line_that_cannot_start_hides_no_job(backend, new_job):
    for _ in range(2 * QUEUE_PAGE + 1):
        new_job(resources={"device": "cuda"})
    last = new_job(priority=-1)
    assert list(take_all(backend, worker("a"))) == [last]


@pytest.mark.parametrize(
    ("resources", "reason"),
    [
        ({"devices": 4}, "needs 4 GPUs on one worker; the largest has 2"),
        ({"devices": 2, "nodes": 2}, "needs 2 GPUs on each of 2 workers; 1 can give that"),
        ({"device": "cuda", "worker": "bare"}, "a worker that has the trainer text_recognition"),
        ({"worker": "drained"}, "a worker that is not being drained"),
    ],
)
def test_a_job_that_fits_nowhere_says_why(backend, new_job, view, resources, reason):
    fleet = worker("a", gpus=2), worker("bare", gpus=8, trainers=()), worker("drained", gpus=1)
    register(backend, *fleet)
    with backend.database.write() as session:
        set_draining(session, "drained", True)
    job_id = new_job(resources=resources)
    assert [take(backend, each) for each in fleet] == [None] * 3
    assert view(job_id).waiting_for == reason
