"""Seeded faults against running jobs, each job then compared with an unbroken one.

The long run: python -m tests.recovery.suite --faults 240 --seed 1
"""

import argparse
import io
import random
import secrets
import shutil
import tarfile
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import httpx

from tests.recovery import faults
from tests.recovery.cluster import Embedded, Team
from tests.support.board import api_scalars, board_scalars, download_board
from tests.support.daemons import replay
from tests.support.services import eventually
from trainers.protocol import STATE_FILE, WEIGHTS_FILE
from trainers.text_recognition.sample import write_sample

MODES = {"embedded": (Embedded, faults.EMBEDDED), "team": (Team, faults.TEAM)}
CONFIG = {
    "steps": 420,
    "accumulate": 2,
    "log_every": 7,
    "evaluate_every": 100,
    "checkpoint_every": 45,
    "keep_checkpoints": 1,
}
NEXT_STATUS = {
    "queued": {"running", "paused", "cancelled"},
    "running": {"queued", "paused", "cancelled", "succeeded"},
    "paused": {"queued", "cancelled"},
    "cancelled": {"queued"},
    "succeeded": set(),
}
MOMENTS = ["any time", "a checkpoint write", "an evaluation", "any time", "the job's end"]


def upload_words(api, folder):
    """With validation and test lists long enough for a fault to land inside them."""
    folder.mkdir()
    write_sample(folder, 200)
    repeated = (folder / "gt_test.txt").read_text() * 80
    for name in "gt_val.txt", "gt_test.txt":
        (folder / name).write_text(repeated)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(folder, "words")
    api.call("PUT", "/datasets/words", content=archive.getvalue())


class Follower(threading.Thread):
    """An SSE client that reconnects with Last-Event-ID until the job is over for good."""

    def __init__(self, api, job_id):
        super().__init__(daemon=True)
        self.api, self.job_id, self.events = api, job_id, []
        self.start()

    def run(self):
        while True:
            try:
                for event in self.api.events(
                    self.job_id, self.events[-1][0] if self.events else None
                ):
                    if event[1] != "end":
                        self.events.append(event)
                    elif event[2]["status"] != "cancelled":
                        return
            except httpx.HTTPError as error:
                if isinstance(error, httpx.HTTPStatusError) and error.response.status_code == 404:
                    return
            time.sleep(0.1)


class Suite:
    #: The outcome of a job that nothing disturbs, which is the same in every mode.
    unbroken = None

    def __init__(self, cluster, kinds, seed):
        self.cluster, self.api, self.kinds = cluster, cluster.api, kinds
        self.rng, self.bag = random.Random(seed), []
        self.faults, self.moments, self.jobs = Counter(), Counter(), Counter()
        upload_words(self.api, cluster.folder / "words")
        Suite.unbroken = Suite.unbroken or self.api.outcome(self.submit())

    def submit(self):
        body = {
            "trainer": "text_recognition",
            "dataset": "words",
            "preset": "tiny",
            "config": CONFIG,
            "max_retries": 100,
        }
        key = {"Idempotency-Key": secrets.token_hex()}
        return self.cluster.insist("POST", "/jobs", json=body, headers=key).json()["id"]

    def run(self, count):
        def wants_more():
            return self.faults.total() < count or not self.jobs["compared"]

        while wants_more():
            job_id = self.submit()
            follower = Follower(self.api, job_id)
            while job := eventually(lambda job_id=job_id: self.keep_going(job_id), 180)[0]:
                if wants_more():
                    self.strike(job)
                else:
                    time.sleep(0.2)
            follower.join(30)
            assert not follower.is_alive(), "the stream never ended"
            self.check(job_id, follower.events)

    def look(self, job_id):
        response = self.cluster.insist("GET", f"/jobs/{job_id}")
        return None if response.status_code == 404 else response.json()

    def keep_going(self, job_id):
        """[the job] once it runs, [None] once it is over, and else nothing."""
        job = self.look(job_id)
        if job is None or job["status"] == "succeeded":
            return [None]
        assert job["status"] != "failed", f"{job}\n{self.api.log(job_id)[-3000:]}"
        if job["status"] in ("paused", "cancelled"):
            self.cluster.insist("POST", f"/jobs/{job_id}/resume")
        return (
            [job]
            if job["status"] == "running" and self.cluster.worker_of(job).job_processes()
            else []
        )

    def strike(self, job):
        moment = self.rng.choice(MOMENTS)
        if moment == "the job's end" and job["progress"]["step"] < CONFIG["steps"] / 3:
            moment = "any time"
        job = self.await_moment(job, moment)
        if job:
            # Drawn without replacement, so that even a short run has every kind.
            self.bag = self.bag or self.rng.sample(self.kinds, len(self.kinds))
            fault = self.bag.pop()
            fault(self.cluster, job, self.rng)
            self.faults[fault.__name__] += 1
            self.moments[moment] += 1

    def await_moment(self, job, moment):
        """The job, if it still runs when the moment comes."""
        began, delay = time.monotonic(), self.rng.uniform(0, 0.8)
        while job and job["status"] == "running":
            phase = job["progress"]["phase"]
            if {
                "any time": lambda: time.monotonic() > began + delay,
                "a checkpoint write": lambda job=job: self.sees_checkpoint_being_written(job),
                "an evaluation": lambda phase=phase: phase in ("validating", "testing"),
                "the job's end": lambda phase=phase: phase == "testing",
            }[moment]():
                return job
            time.sleep(0.02 * (moment != "a checkpoint write"))
            job = self.look(job["id"])
        return None

    def sees_checkpoint_being_written(self, job):
        folder = next(self.cluster.worker_of(job).home.glob("workers/*")) / "attempts"
        deadline = time.monotonic() + 0.5
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                if any(not (each / STATE_FILE).exists() for each in folder.glob("*/checkpoints/*")):
                    return True
            time.sleep(0.001)
        return False

    def check(self, job_id, events):
        numbers = [number for number, _, _ in events]
        assert numbers == sorted(set(numbers))
        statuses = [data["status"] for _, name, data in events if name == "status"]
        assert all(after in NEXT_STATUS[before] for before, after in pairwise(statuses)), statuses
        job = self.look(job_id)
        if job:
            assert statuses[-1] == "succeeded"
            assert statuses.count("running") == len(job["attempts"])
            assert [a["outcome"] for a in job["attempts"]].count("finished") == 1
            assert self.api.outcome(job_id) == self.unbroken
            assert replay(events) == self.unbroken[1], "the reconnecting client saw other curves"
            fresh = [event for event in self.api.events(job_id) if event[1] != "rewind"]
            assert replay(fresh) == self.unbroken[1], "a step appears twice"
            board = board_scalars(download_board(self.api, job_id, self.cluster.folder / job_id))
            assert board == api_scalars(self.api, job_id)
            self.jobs["attempts"] += len(job["attempts"])
        self.jobs["compared" if job else "deleted"] += 1
        with suppress(AssertionError):
            eventually(lambda: not self.leftovers(), 30)
        assert not self.leftovers(), self.leftovers()

    def leftovers(self):
        cluster = self.cluster
        named = set(cluster.query("SELECT key FROM artifacts"))
        for key in cluster.query("SELECT key FROM checkpoints"):
            named |= {f"{key}/{WEIGHTS_FILE}", f"{key}/{STATE_FILE}"}
        workers = cluster.workers.values()
        # Each live worker has one folder for its forkserver's socket; torch keeps one of its own.
        temporary = [
            each for each in cluster.temporary.iterdir() if "torchinductor" not in each.name
        ]
        return [
            *cluster.query("SELECT job_id FROM attempts WHERE lease_until IS NOT NULL"),
            *(process for worker in workers for process in worker.job_processes()),
            *(path for worker in workers for path in worker.home.glob("workers/*/attempts/*")),
            *(path for worker in workers for path in worker.home.glob("cache/*.partial")),
            *(temporary if len(temporary) > len(workers) else []),
            *(cluster.stored_keys() ^ named),
        ]


def run_suite(mode, folder, count, seed):
    kind, kinds = MODES[mode]
    with kind(folder) as cluster:
        suite = Suite(cluster, kinds, seed)
        suite.run(count)
    return suite


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=240, help="over all modes")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mode", choices=MODES, action="append")
    arguments = parser.parse_args()
    modes = arguments.mode or list(MODES)
    for mode in modes:
        started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="faults-"))
        print(f"{mode}: working in {folder}, which stays if a check fails", flush=True)
        done = run_suite(mode, folder, arguments.faults // len(modes), arguments.seed)
        shutil.rmtree(folder)
        print(f"{mode}: passed {done.faults.total()} faults in {time.monotonic() - started:.0f} s")
        for counts in done.jobs, done.moments, done.faults:
            print(
                "  " + ", ".join(f"{name} {count}" for name, count in sorted(counts.items())),
                flush=True,
            )
