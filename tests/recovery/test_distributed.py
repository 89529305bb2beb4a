"""Jobs on two ranks, on one worker and across two, while their processes are killed or hang."""

import pkgutil
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.recovery.cluster import LEASE_SECONDS
from tests.support.daemons import COMMAND, ENDLESS, PACED, Daemon, Server, environment, is_alive
from tests.support.services import eventually
from trainers.engine.contract import SAMPLES
from trainers.registry import TRAINERS

ONE_WORKER, TWO_WORKERS = {"devices": 2, "worker": "one"}, {"nodes": 2}
BRIEF = {"steps": 16, "log_every": 3, "evaluate_every": 8, "checkpoint_every": 2}


class Cluster:
    def __init__(self, stack, folder, database_url):
        self.folder = folder
        self.settings = {"database_url": database_url, "storage_url": folder / "files"}
        self.settings |= {"lease_seconds": LEASE_SECONDS, "cpu_slots": 2}
        self.api = stack.enter_context(Server(folder / "api", "--no-worker", **self.settings)).api
        self.workers = {
            name: stack.enter_context(
                Daemon(folder / name, "worker", "--name", name, **self.settings, **PACED)
            )
            for name in ("one", "two")
        }

    def ranks(self, job_id):
        """The processes, in the order of their ranks."""
        nodes = self.api.read(f"/jobs/{job_id}")["attempts"][-1]["nodes"]
        return [
            process
            for node in nodes
            for process in sorted(self.workers[node["worker"]].job_processes(), key=lambda p: p.pid)
        ]

    def is_idle(self):
        return not any(worker.job_processes() for worker in self.workers.values())

    def kill_after_a_checkpoint(self, job_id, rank):
        """From its first save on, the rank runs in short turns, so the job cannot slip away."""
        eventually(lambda: self.api.read(f"/jobs/{job_id}")["attempts"])
        process = eventually(lambda: (ranks := self.ranks(job_id))[1:] and ranks)[rank]
        saves = f"*/workers/*/attempts/{job_id}-1/checkpoints"
        eventually(lambda: any(self.folder.glob(saves)), pause=0.005)

        def has_a_checkpoint():
            process.resume()
            time.sleep(0.01)
            process.suspend()
            return self.api.read(f"/jobs/{job_id}/checkpoints")["items"]

        eventually(has_a_checkpoint)
        process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path_factory.mktemp("d"), postgres.new_database())


@pytest.fixture
def endless(cluster):
    job_id = cluster.api.pace(ENDLESS | {"checkpoint_every": 20}, resources=TWO_WORKERS)
    cluster.api.wait_for_step(job_id, 21)
    yield job_id
    cluster.api.post(f"/jobs/{job_id}/cancel")
    cluster.api.read(f"/jobs/{job_id}", wait=60)
    eventually(cluster.is_idle)


def ended_attempt(api, job_id):
    return eventually(lambda: (a := api.read(f"/jobs/{job_id}")["attempts"][0])["outcome"] and a)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_job_resumes_bit_for_bit_after_a_rank_is_killed(cluster, tmp_path, trainer):
    api = cluster.api
    pkgutil.resolve_name(TRAINERS[trainer].write_sample)(tmp_path, SAMPLES)
    request = {"trainer": trainer, "preset": "tiny", "dataset": str(tmp_path), "config": BRIEF}
    unbroken = api.outcome(api.submit(**request, resources=ONE_WORKER))
    for resources, rank in (ONE_WORKER, 0), (TWO_WORKERS, 1):
        eventually(cluster.is_idle)
        job_id = api.submit(**request, resources=resources)
        cluster.kill_after_a_checkpoint(job_id, rank)
        assert api.outcome(job_id) == unbroken
        first, second = api.wait(job_id)["attempts"]
        assert first["detail"].startswith(f"the job's rank {rank} was killed")
        assert 0 < second["from_step"] < BRIEF["steps"]
        assert "all 2 ranks hold the same weights" in api.log(job_id)


def test_a_rank_that_hangs_ends_the_attempt(cluster, endless):
    processes = cluster.ranks(endless)
    processes[1].suspend()
    assert ended_attempt(cluster.api, endless)["outcome"] == "stalled"
    eventually(lambda: not any(map(is_alive, processes)))
    eventually(lambda: cluster.api.read(f"/jobs/{endless}")["attempts"][-1]["from_step"])


@pytest.mark.parametrize(
    ("node", "how", "outcomes"),
    [
        (1, signal.SIGTERM, {"stopped"}),
        (1, signal.SIGKILL, {"killed", "lost"}),
        (0, signal.SIGKILL, {"killed", "lost"}),
    ],
)
def test_a_job_goes_on_when_a_node_is_back(cluster, endless, node, how, outcomes):
    api = cluster.api
    worker = cluster.workers[api.read(f"/jobs/{endless}")["attempts"][0]["nodes"][node]["worker"]]
    worker.stop(how)
    assert ended_attempt(api, endless)["outcome"] in outcomes
    job = api.read(f"/jobs/{endless}")
    if how == signal.SIGTERM:
        assert job["waiting_for"] == "needs a CPU slot on each of 2 workers; 1 can give that"
        assert (
            api.read(f"/jobs/{endless}/checkpoints")["items"][-1]["step"] == job["progress"]["step"]
        )
    worker.start()
    api.wait_for_step(endless, job["progress"]["step"] + 1)


def test_a_paused_job_resumes_on_fewer_devices(cluster, endless):
    api = cluster.api
    api.act(endless, "pause")
    step = api.wait(endless, "paused")["progress"]["step"]
    api.act(endless, "resume", config={"steps": step + 3}, resources={"nodes": 1})
    assert api.wait(endless)["attempts"][1]["from_step"] == step
    assert "ranks 2 -> 1" in api.log(endless)


def test_a_worker_can_exit_when_it_has_nothing_to_do(cluster, words):
    job_id = cluster.api.train(words, {"steps": 2}, resources={"worker": "batch"})
    env = environment(home=cluster.folder / "batch", **cluster.settings)
    command = [*COMMAND, "worker", "--name", "batch", "--exit-when-idle"]
    subprocess.run(command, env=env, check=True, capture_output=True, timeout=120)
    assert cluster.api.read(f"/jobs/{job_id}")["status"] == "succeeded"
    assert [each["name"] for each in cluster.api.read("/workers")["items"]] == ["one", "two"]
