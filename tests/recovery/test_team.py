"""What team mode promises beyond ending right."""

import signal
import subprocess
import time
from contextlib import closing

import pytest

from app.database import UNAVAILABLE, Database
from app.services.status import get_job
from app.settings import Settings
from tests.recovery.cluster import LEASE_SECONDS, Team
from tests.recovery.suite import upload_words
from tests.support.daemons import COMMAND, ENDLESS, PACED, Daemon, Server, environment
from tests.support.services import eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Team(tmp_path_factory.mktemp("t"), **PACED) as cluster:
        upload_words(cluster.api, cluster.folder / "words")
        yield cluster


@pytest.fixture
def team(cluster):
    """With both workers running."""
    for worker in cluster.workers.values():
        if worker.process.poll() is not None:
            worker.start()
    return cluster


@pytest.fixture
def running(team):
    job = team.api.wait_for_step(team.api.pace(ENDLESS | {"log_every": 5, "checkpoint_every": 100}))
    yield job
    team.api.act(job["id"], "cancel")
    team.api.wait(job["id"], "cancelled")


def test_any_server_serves_what_any_worker_made(team):
    api = team.api
    trained = api.wait(api.train("words", resources={"worker": "one"}))
    with Server(team.folder / "second", "--no-worker", **team.settings) as second:
        job_id = second.api.submit(
            kind="evaluate", weights=trained["id"], resources={"worker": "two"}
        )
        assert second.api.wait(job_id)["result"]["test/loss"] == trained["result"]["test/loss"]
        assert second.api.weights(trained["id"]) == api.weights(trained["id"])
        part = second.api.get(
            f"/jobs/{job_id}/artifacts/data_report.json", headers={"Range": "bytes=0-0"}
        )
        assert (part.status_code, part.text) == (206, "{")


def test_jobs_are_accepted_and_run_with_redis_down(team):
    team.redis.stop()
    team.api.wait(team.api.train("words", {"steps": 1}))
    team.redis.start()


@pytest.mark.parametrize(("away", "back"), [("stop", "start"), ("freeze", "thaw")])
def test_a_job_rides_out_a_database_outage_and_loses_no_metric(team, running, away, back):
    getattr(team.postgres, away)()
    time.sleep(LEASE_SECONDS + 1)
    assert team.api.get("/healthz").status_code == 200
    getattr(team.postgres, back)()
    time.sleep(LEASE_SECONDS + 1.5)
    assert len(team.insist("GET", f"/jobs/{running['id']}").json()["attempts"]) == 1
    points = team.api.read(f"/jobs/{running['id']}/metrics", max_points=0)["series"]["train/loss"]
    assert points["steps"] == list(range(5, points["steps"][-1] + 1, 5))
    assert points["times"][-1] - points["times"][0] > LEASE_SECONDS + 1


def test_a_job_that_waits_for_the_storage_can_be_cancelled(team):
    trained = team.api.wait(team.api.train("words", {"steps": 1}))["id"]
    with team.storage_failing():
        job_id = team.api.submit(kind="evaluate", weights=trained)
        eventually(lambda: "waiting: the storage is unavailable" in team.api.log(job_id))
        team.api.act(job_id, "cancel")
        team.api.wait(job_id, "cancelled")


def test_a_transaction_that_freezes_lets_go_of_its_job(team, running):
    settings = Settings(database_url=team.postgres.url(), lease_seconds=1)
    with (
        closing(Database(settings)) as database,
        pytest.raises(UNAVAILABLE),
        database.write() as session,
    ):
        get_job(session, running["id"], lock=True)
        assert (
            team.api.call("PATCH", f"/jobs/{running['id']}", json={"name": "free"})["name"]
            == "free"
        )


@pytest.mark.parametrize("forgotten", ["TRAINDOCK_STORAGE_URL", "database_url"])
def test_a_worker_with_another_storage_or_database_is_refused(team, forgotten):
    settings = team.settings | {forgotten: "", "home": team.folder / forgotten}
    ran = subprocess.run(
        [*COMMAND, "worker"],
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert ran.returncode == 1
    assert forgotten.upper() in ran.stderr


def test_another_worker_takes_over_from_a_killed_one(team, running):
    killed = team.worker_of(running)
    killed.stop(signal.SIGKILL)
    first, second = eventually(
        lambda: (a := team.api.read(f"/jobs/{running['id']}")["attempts"])[1:] and a
    )
    assert (first["outcome"], first["detail"]) == (
        "lost",
        f"the worker {first['worker']} stopped answering",
    )
    assert second["worker"] != first["worker"]


def test_a_job_starts_through_redis_alone(cluster):
    for worker in cluster.workers.values():
        worker.stop()
    with Daemon(cluster.folder / "deaf", "worker", **cluster.settings, poll=False):
        time.sleep(0.5)
        cluster.api.wait(cluster.api.train("words", {"steps": 1}))
