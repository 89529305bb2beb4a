import pytest

from tests.support.daemons import ENDLESS
from tests.support.services import eventually

CONFIG = {"steps": 200, "log_every": 23, "evaluate_every": 70}


def test_a_preempted_job_loses_nothing(api, brake):
    both = {"devices": 2}
    low = api.pace(CONFIG | brake.config, resources=both)
    api.wait_for_step(low)
    high = api.wait(api.pace({"steps": 1}, priority=1))
    brake.release()
    assert api.outcome(low) == api.outcome(api.pace(CONFIG, resources=both))
    first, second = api.wait(low)["attempts"]
    assert (first["detail"], first["device"]) == (f"preempted by job {high['id']}", "cpu:0,cpu:1")
    assert second["from_step"] > 0
    assert second["started_at"] >= high["finished_at"]


def test_an_evaluation_on_two_devices_counts_each_sample_once(api, trained):
    request = {"weights": trained["id"], "config": {"batch_size": 3}}
    one, two = (
        api.wait(api.submit(kind="evaluate", **request, resources={"devices": n})) for n in (1, 2)
    )
    assert two["result"] == one["result"]
    lists = (api.get(f"/jobs/{job['id']}/artifacts/results.jsonl").text for job in (one, two))
    assert next(lists) == next(lists) != ""


def test_a_drained_worker_gives_its_jobs_back_and_takes_none(api):
    job_id = api.wait_for_step(api.pace(ENDLESS))["id"]
    (worker,) = api.read("/workers")["items"]
    assert (worker["status"], worker["jobs"]) == ("ready", [job_id])
    assert [device["jobs"] for device in worker["devices"]] == [{job_id: 1}, {}]
    assert 0 < worker["memory_used_gb"] < worker["memory_gb"]
    assert "text_recognition" in worker["trainers"]
    try:
        drained = api.call("POST", "/workers/embedded/drain", json={"preempt": True})
        assert drained["status"] == "draining"
        eventually(lambda: not api.read("/workers/embedded")["jobs"])
        job = api.read(f"/jobs/{job_id}", wait=1.2)
        assert job["waiting_for"] == "a worker that is not being drained"
    finally:
        api.call("POST", "/workers/embedded/resume")
    assert api.wait_for_step(job_id, job["progress"]["step"] + 1)["attempts"][1]["from_step"] > 0
    assert api.post("/workers/absent/drain").status_code == 404


@pytest.mark.parametrize(
    ("request_", "path"),
    [
        ({"resources": {"devices": 1.5}}, "resources.devices"),
        ({"resources": {"devices": 0.5, "nodes": 2}}, "resources"),
        ({"resources": {"nodes": 2, "worker": "embedded"}}, "resources"),
        ({"resources": {"devices": 4}, "config": {"batch_size": 3}}, "config.batch_size"),
        ({"resources": {"devices": 2}, "kind": "predict"}, "resources"),
    ],
)
def test_resources_that_cannot_work_are_refused(api, trained, words, request_, path):
    refused = api.post("/jobs", json={"weights": trained["id"], "dataset": str(words)} | request_)
    assert refused.json()["errors"][0]["path"] == path


def test_a_resume_cannot_ask_for_them_either(api, park):
    job_id = park()
    api.act(job_id, "pause")
    assert api.post(f"/jobs/{job_id}/resume", json={"resources": {"nodes": 2}}).status_code == 422
