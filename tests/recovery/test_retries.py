"""Crashes, stalls and damage, on one embedded server."""

import shutil
import signal
import time
from datetime import datetime
from functools import partial

import pytest

from tests.support.daemons import ENDLESS, PACED, Server
from tests.support.services import eventually

CONFIG = {"steps": 600, "log_every": 25, "evaluate_every": 1000, "checkpoint_every": 20}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = PACED | {"cpu_slots": 2, "stall_seconds": 5, "lease_seconds": 600}
    with Server(tmp_path_factory.mktemp("retries") / "home", **settings) as running:
        yield running


@pytest.fixture
def api(server):
    return server.api


def job(api, job_id):
    return api.read(f"/jobs/{job_id}")


def signal_attempt(server, job_id, attempt, number, step=1):
    def is_training():
        found = job(server.api, job_id)
        return len(found["attempts"]) == attempt and found["progress"]["phase"] == "training"

    eventually(is_training)
    server.api.wait_for_step(job_id, step)
    (process,) = server.job_processes()
    process.send_signal(number)


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def test_retries_back_off_and_run_out(server, api):
    job_id = api.pace(ENDLESS, max_retries=2)
    for attempt in 1, 2, 3:
        signal_attempt(server, job_id, attempt, signal.SIGKILL)
    failed = api.wait(job_id, "failed")
    assert (failed["error"]["code"], failed["result"]) == ("killed", None)
    _, second, third = failed["attempts"]
    assert seconds_between(second["ended_at"], third["started_at"]) >= 1.99
    assert [attempt["outcome"] for attempt in failed["attempts"]] == ["killed"] * 3


def test_progress_starts_the_count_again_and_a_kill_costs_little(server, api):
    def has_saved_in(attempt):
        attempts = job(api, job_id)["attempts"]
        saved = api.read(f"/jobs/{job_id}/checkpoints")["items"]
        return (
            len(attempts) == attempt
            and saved
            and saved[-1]["created_at"] > attempts[-1]["started_at"]
        )

    job_id = api.pace(ENDLESS | {"checkpoint_seconds": 0.2}, max_retries=1)
    for attempt in 1, 2, 3:
        eventually(partial(has_saved_in, attempt))
        signal_attempt(server, job_id, attempt, signal.SIGSEGV)
    eventually(
        lambda: job(api, job_id)["attempts"][3:] and job(api, job_id)["attempts"][3]["from_step"]
    )
    api.act(job_id, "cancel")
    starts = [attempt["from_step"] for attempt in api.wait(job_id, "cancelled")["attempts"]]
    assert starts == sorted(set(starts))
    assert "Segmentation fault" in api.log(job_id)


def test_a_stalled_job_logs_its_stacks_and_is_retried(server, api, brake):
    job_id = api.pace(CONFIG | brake.config)
    signal_attempt(server, job_id, 1, signal.SIGSTOP)
    brake.release()
    assert [attempt["outcome"] for attempt in api.wait(job_id)["attempts"]] == [
        "stalled",
        "finished",
    ]
    assert 'engine/loop.py", line' in api.log(job_id).partition("no progress for 5 s")[2]


def test_a_restarted_server_does_not_wait_for_the_lease(server, api, brake):
    job_id = api.pace(CONFIG | brake.config)
    api.wait_for_step(job_id, 25)
    server.stop(signal.SIGKILL)
    brake.release()
    server.start()
    first, second = api.wait(job_id)["attempts"]
    assert (first["outcome"], first["detail"]) == ("lost", "the worker embedded was restarted")
    assert second["outcome"] == "finished"


def test_a_killed_forkserver_is_replaced(server, api, words):
    (forkserver,) = (p for p in server.descendants() if "forkserver" in p.cmdline()[-1])
    forkserver.suspend()
    job_id = api.train(words, {"steps": 1})
    eventually(lambda: job(api, job_id)["status"] == "running")
    time.sleep(1)  # For the worker to ask it for a process.
    forkserver.kill()
    assert [attempt["outcome"] for attempt in api.wait(job_id)["attempts"]] == [
        "killed",
        "finished",
    ]


def test_jobs_start_after_the_temporary_folder_was_cleaned(server, api, words):
    api.wait(api.train(words, {"steps": 1}))
    shutil.rmtree((server.home / "workers/embedded/socket-folder").read_text())
    api.wait(api.train(words, {"steps": 1}))


def test_a_hung_job_can_be_cancelled_before_it_counts_as_stalled(tmp_path):
    with Server(tmp_path / "home", **PACED, shutdown_seconds=1) as server:
        job_id = server.api.pace(ENDLESS)
        signal_attempt(server, job_id, 1, signal.SIGSTOP)
        server.api.act(job_id, "cancel")
        assert server.api.wait(job_id, "cancelled")["attempts"][0]["outcome"] == "stalled"


def pause(api, job_id):
    api.wait_for_step(job_id, 41)
    api.act(job_id, "pause")
    api.wait(job_id, "paused")
    return job_id


@pytest.fixture
def paused(api, brake):
    def run(**changes):
        job_id = pause(api, api.pace(CONFIG | brake.config | changes))
        brake.release()
        return job_id

    return run


def checkpoint_files(server, job_id):
    files = (server.home / "files/jobs" / job_id).rglob("state.safetensors")
    steps = {each["step"] for each in server.api.read(f"/jobs/{job_id}/checkpoints")["items"]}
    return sorted(
        (f for f in files if int(f.parent.name) in steps), key=lambda f: int(f.parent.name)
    )


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(server, api, paused):
    unbroken, job_id = api.pace(CONFIG), paused()
    *_, before, newest = checkpoint_files(server, job_id)
    flip_a_bit(newest)
    api.act(job_id, "resume")
    assert api.outcome(job_id) == api.outcome(unbroken)
    events = {name: data for _, name, data in api.events(job_id)}
    assert f"of step {newest.parent.name} is damaged" in events["notice"]["message"]
    assert events["rewind"]["step"] == int(before.parent.name)


def test_with_no_usable_checkpoint_the_job_fails_until_one_is_restored(server, api, paused):
    job_id = paused()
    *others, newest = checkpoint_files(server, job_id)
    flip_a_bit(newest)
    for file in others:
        file.unlink()
    api.act(job_id, "resume")
    assert api.wait(job_id, "failed")["error"]["code"] == "checkpoint_damaged"
    flip_a_bit(newest)
    api.act(job_id, "resume")
    assert api.wait(job_id)["attempts"][-1]["from_step"] == int(newest.parent.name)


def test_damaged_best_weights_are_not_served_and_do_not_end_the_run(server, api, paused):
    job_id = paused(evaluate_every=40, optimizer={"lr": 1e-30})
    best = job(api, job_id)["result"]["best_step"]
    assert best == 40
    for file in checkpoint_files(server, job_id):
        if int(file.parent.name) <= best:
            flip_a_bit(file.with_name("weights.safetensors"))
    assert api.get(f"/jobs/{job_id}/weights").json()["code"] == "checkpoint_damaged"
    api.act(job_id, "resume")
    assert api.wait(job_id)["result"]["best_step"] > best
    assert "chosen anew" in api.log(job_id)


def test_a_changed_dataset_is_refused_with_what_changed(api, own_words):
    job_id = pause(api, api.train(own_words, {"steps": 10**6}))
    listing = own_words / "gt_test.txt"
    listing.write_text(listing.read_text().partition("\n")[2])
    api.act(job_id, "resume")
    error = api.wait(job_id, "failed")["error"]
    assert error["code"] == "dataset_changed"
    assert "test labels (was 20" in error["message"]
