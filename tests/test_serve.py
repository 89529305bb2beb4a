"""`traindock serve` as a person starts and stops it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import httpx
import pytest

from tests.support.daemons import COMMAND, PACED, Api, Daemon, Server, environment, is_alive
from tests.support.services import eventually


def traindock(*arguments, **settings):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=60,
    )


def refusal(*arguments, **settings):
    ran = traindock(*arguments, **settings)
    assert ran.returncode == 1
    (line,) = ran.stderr.splitlines()
    return line


def test_a_second_server_gets_one_line(tmp_path):
    with Server(tmp_path / "home", "--no-worker") as server:
        assert "another server is using" in refusal("serve", "--port", 0, home=server.home)
        assert "already in use" in refusal("serve", "--port", server.port, home=tmp_path / "other")


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["--no-auth", "--host", "0.0.0.0"], {}, "loopback addresses only"),
        ([], {"lease_seconds": "soon"}, "TRAINDOCK_LEASE_SECONDS"),
        ([], {"database_url": "mysql://db"}, "TRAINDOCK_DATABASE_URL"),
        ([], {"database_url": "sqlite:////dev/null/x.db"}, "cannot use the database"),
        ([], {"broker_url": "localhost:6379"}, "TRAINDOCK_BROKER_URL"),
    ],
)
def test_a_bad_setting_gets_one_line(tmp_path, arguments, settings, cause):
    assert cause in refusal("serve", "--port", 0, *arguments, home=tmp_path, **settings)


def test_the_first_start_makes_a_private_token(tmp_path):
    with Server(tmp_path / "home", "--no-worker", admin_token="") as server:
        token = traindock("token", home=server.home, admin_token="").stdout.strip()
        with Api(server.url, token) as owner:
            assert (owner.get("/jobs").status_code, server.api.get("/jobs").status_code) == (
                200,
                401,
            )
    assert (server.home / "admin_token").stat().st_mode & 0o777 == 0o600
    assert token not in server.log.read_text()


def test_without_auth_only_local_clients_are_served(tmp_path):
    with Server(tmp_path / "home", "--no-worker", "--no-auth") as server:

        def status(**headers):
            return httpx.get(f"{server.url}/jobs", headers=headers, trust_env=False).status_code

        assert status() == status(Origin=server.url) == 200
        assert status(Origin="https://other.example") == status(Host="other.example") == 403


def test_with_polling_off_celery_alone_starts_a_job(tmp_path, words):
    with Server(tmp_path / "home", poll=False) as server:
        assert server.api.wait(server.api.train(words))["result"]["test/samples"] == 20


def test_with_polling_off_and_no_message_nothing_starts(tmp_path, words):
    """So the test above does depend on the message."""
    with (
        Server(tmp_path / "home", "--no-worker") as server,
        Daemon(server.home, "worker", poll=False, lease_seconds=2),
    ):
        time.sleep(0.5)  # It looks once as it starts.
        assert server.api.read(f"/jobs/{server.api.train(words)}", wait=2)["status"] == "queued"


def test_ctrl_c_and_sigterm_save_and_the_next_start_carries_on(tmp_path, brake):
    config = {"steps": 600, "accumulate": 2, "evaluate_every": 190}
    with Server(tmp_path / "home", **PACED, cpu_slots=2) as server:
        api = server.api
        job_id, reached = api.pace(config | brake.config), [0]
        for number in signal.SIGINT, signal.SIGTERM:
            reached.append(api.wait_for_step(job_id, reached[-1] + 20)["progress"]["step"])
            events, family = api.events(job_id), server.descendants()
            next(events)
            os.killpg(server.process.pid, number)  # As a terminal does.
            assert "end" not in [name for _, name, _ in events]
            assert server.process.wait(30) == 0
            eventually(lambda family=family: not any(map(is_alive, family)))
            server.start()
        brake.release()
        assert api.outcome(api.pace(config)) == api.outcome(job_id)
        attempts = api.wait(job_id)["attempts"]
    assert [attempt["outcome"] for attempt in attempts] == ["stopped", "stopped", "finished"]
    assert all(
        attempt["from_step"] >= step for attempt, step in zip(attempts, reached, strict=True)
    )
    assert "Traceback" not in server.log.read_text()


def test_the_server_and_its_worker_load_no_torch():
    code = "import sys, app.server, traindock.daemons; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_demo_learns_to_read():
    command = [*COMMAND, "demo"]
    if shutil.which("taskset"):  # Beside other tests, a second thread only doubles the cost.
        command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *command]
    ran = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert float(re.search(r"unseen words: ([\d.]+)%", ran.stdout)[1]) >= 90
