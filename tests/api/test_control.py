import json

import pytest

from tests.support.board import api_scalars, board_scalars, download_board
from tests.support.daemons import replay
from tests.support.services import eventually

ENDLESS = {"steps": 10**6, "evaluate_every": 20}


def steps(api, job_id):
    return [each["step"] for each in api.read(f"/jobs/{job_id}/checkpoints")["items"]]


def test_a_paused_job_resumes_to_the_same_end(api, brake):
    config = {"steps": 400, "accumulate": 2, "evaluate_every": 130}
    unbroken, paused = api.outcome(api.pace(config)), api.pace(config | brake.config)
    api.wait_for_step(paused, 10)
    assert api.act(paused, "pause")["stopping"] == "pause"
    job = api.wait(paused, "paused")
    assert steps(api, paused)[-1] == job["progress"]["step"] < 400
    assert api.act(paused, "pause")["status"] == "paused"
    brake.release()
    api.act(paused, "resume")
    assert api.outcome(paused) == unbroken
    assert replay(api.events(paused)) == unbroken[1]
    assert [a["from_step"] for a in api.wait(paused)["attempts"]] == [0, job["progress"]["step"]]


def test_a_cancelled_job_keeps_its_checkpoint_and_best_scores(api, words):
    job_id = api.train(words, ENDLESS)
    api.wait_for_step(job_id, 21)
    assert api.delete(f"/jobs/{job_id}").json()["code"] == "job_running"
    api.act(job_id, "cancel")
    job = api.wait(job_id, "cancelled")
    assert steps(api, job_id)[-1] == job["progress"]["step"]
    assert {"validation/accuracy", "best_step"} <= set(job["result"])
    too_short = api.post(f"/jobs/{job_id}/resume", json={"config": {"steps": 5}})
    assert too_short.json()["errors"][0]["path"] == "config.steps"
    api.act(job_id, "resume", config={"steps": job["progress"]["step"] + 5})
    assert "test/accuracy" in api.wait(job_id)["result"]


def test_a_queued_job_pauses_and_cancels_at_once(api, park):
    job_id = park()
    statuses = [api.act(job_id, action)["status"] for action in ("pause", "resume", "cancel")]
    assert statuses == ["paused", "queued", "cancelled"]
    assert api.post(f"/jobs/{job_id}/pause").status_code == 409
    api.act(job_id, "resume", resources={"worker": None})
    api.wait(job_id)


def test_a_finished_job_goes_on_only_with_a_greater_length(api, words):
    job_id = api.wait(api.train(words, {"steps": 20}))["id"]
    assert "config.steps above 20" in api.post(f"/jobs/{job_id}/resume").json()["detail"]
    refused = api.post(f"/jobs/{job_id}/resume", json={"config": {"steps": 40, "batch_size": 2}})
    assert refused.json()["errors"][0]["path"] == "config.batch_size"
    api.act(job_id, "resume", config={"epochs": 4})
    assert api.wait(job_id)["attempts"][1]["from_step"] == 20
    assert [step for step, _ in api.curves(job_id)["train/loss"]] == [10, 20, 30, 40]


def test_a_job_that_is_run_on_loses_its_old_test_scores(api, words, tmp_path):
    config = {"steps": 100, "evaluate_every": 2, "patience": 1}
    first = api.wait(api.train(words, config))
    job_id = first["id"]
    assert first["progress"]["step"] < 100
    api.act(job_id, "resume", config={"steps": 200}, resources={"worker": "absent"})
    api.act(job_id, "cancel")
    api.act(job_id, "resume", config={"steps": 100}, resources={"worker": None})
    assert api.wait(job_id)["result"] == first["result"]
    assert sum("test/loss" in data.get("values", {}) for _, _, data in api.events(job_id)) == 1
    assert board_scalars(download_board(api, job_id, tmp_path / "board")) == api_scalars(
        api, job_id
    )


def test_a_timeout_fails_the_job_with_a_checkpoint(api, words, trained):
    job_id = api.train(words, ENDLESS, timeout_seconds=1.5)
    job = api.wait(job_id, "failed")
    assert job["error"]["code"] == "timeout"
    assert steps(api, job_id)[-1] == job["progress"]["step"]
    assert api.post(f"/jobs/{job_id}/resume").json()["errors"][0]["path"] == "timeout_seconds"
    assert api.act(job_id, "resume", timeout_seconds=None)["status"] == "queued"


@pytest.mark.parametrize(
    ("config", "code"),
    [
        ({"optimizer": {"name": "sgd", "lr": 1e30, "clip": None}}, "diverged"),
        ({"batch_size": 2**20, "image_width": 8192, "channels": 3}, "out_of_memory"),
        ({"charset": "019"}, "bad_data"),
    ],
)
def test_a_failed_job_says_why_and_is_not_retried(api, words, config, code):
    job = api.wait(api.train(words, config), "failed")
    assert (job["error"]["code"], job["result"], len(job["attempts"])) == (code, None, 1)
    assert "Traceback" in api.log(job["id"])
    assert list(api.events(job["id"]))[-1][2]["error"] == job["error"]


def test_evaluating_gives_the_score_that_training_did(api, trained):
    job = api.wait(api.submit(kind="evaluate", weights=trained["id"]))
    assert job["result"] == {k: v for k, v in trained["result"].items() if k.startswith("test/")}


def test_network_settings_come_from_the_weights(api, trained):
    request = {"kind": "evaluate", "weights": trained["id"], "config": {"width_factor": 1}}
    assert api.post("/jobs", json=request).json()["errors"][0]["path"] == "config.width_factor"
    warm = api.wait(
        api.submit(weights=f"{trained['id']}@last", config={"steps": 1, "batch_size": 4})
    )
    assert warm["config"]["width_factor"] == trained["config"]["width_factor"]
    assert warm["latest"]["train/loss"] < api.curves(trained["id"])["train/loss"][0][1]


def test_predicting_writes_a_line_for_each_readable_image(api, trained, own_words):
    (own_words / "test/broken.PNG").write_text("not a picture")
    job = api.wait(
        api.submit(kind="predict", weights=trained["id"], dataset=str(own_words / "test"))
    )
    text = api.get(f"/jobs/{job['id']}/artifacts/predictions.jsonl").text
    lines = [json.loads(line) for line in text.splitlines()]
    assert [line["file"] for line in lines] == [f"{n:05d}.jpg" for n in range(20)]
    assert all(
        set(line) == {"file", "text", "confidence"} and 0 <= line["confidence"] <= 1
        for line in lines
    )
    assert job["result"] == {"predictions": 20, "skipped": 1}
    assert "broken.PNG: not an image" in api.log(job["id"])


def test_a_job_waits_for_the_weights_that_it_names(api, park):
    source = park()
    evaluation = api.submit(kind="evaluate", weights=source)
    assert source in api.read(f"/jobs/{evaluation}")["waiting_for"]
    assert api.post(f"/jobs/{evaluation}/pause").json()["code"] == "not_pausable"
    assert api.delete(f"/jobs/{source}").json()["code"] == "job_needed"
    api.act(source, "cancel")
    assert api.wait(evaluation, "failed")["error"]["code"] == "weights_failed"
    api.act(source, "resume", resources={"worker": None})
    api.act(evaluation, "resume")
    assert api.wait(evaluation)["result"]["test/loss"] == api.wait(source)["result"]["test/loss"]


def test_retention_spares_a_checkpoint_that_a_job_waits_to_use(api, words):
    config = {"steps": 20, "evaluate_every": 1000, "checkpoint_every": 10, "keep_checkpoints": 0}
    source = api.wait(api.train(words, config))["id"]
    user = api.submit(kind="evaluate", weights=f"{source}@10", resources={"worker": "absent"})
    assert (
        "steps are: 20, 10" in api.post("/jobs", json={"weights": f"{source}@11"}).json()["detail"]
    )
    api.act(source, "resume", config={"steps": 60})
    assert 30 not in steps(api, api.wait(source)["id"])
    api.act(user, "cancel")
    api.act(user, "resume", resources={"worker": None})
    api.wait(user)


def test_deleting_removes_the_job_and_its_files(api, server, words):
    job_id = api.wait(api.train(words, {"steps": 2}))["id"]
    folder = server.home / "files/jobs" / job_id
    assert list(folder.rglob("weights.safetensors"))
    assert api.delete(f"/jobs/{job_id}").status_code == 204
    assert api.get(f"/jobs/{job_id}").json()["code"] == "not_found"
    eventually(lambda: not folder.exists())


def test_a_stream_ends_when_its_job_is_deleted(api, park):
    job_id = park()
    events = api.events(job_id)
    assert next(events)[2]["status"] == "queued"
    api.delete(f"/jobs/{job_id}")
    assert [(name, data["status"]) for _, name, data in events] == [("end", "deleted")]
