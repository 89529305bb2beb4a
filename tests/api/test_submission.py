from concurrent.futures import ThreadPoolExecutor

import pytest


def count(api):
    return len(api.read("/jobs", limit=1000)["items"])


@pytest.fixture
def body(words):
    return {"trainer": "text_recognition", "dataset": str(words), "preset": "tiny"}


def test_a_job_is_created_with_its_location_and_resolved_config(api, body):
    changes = {
        "config": {"epochs": 1, "optimizer": {"lr": 0.01}},
        "name": "<b>née</b>",
        "tags": ["b", "a"],
    }
    response = api.post("/jobs", json=body | changes)
    assert response.status_code == 201
    job = api.read(response.headers["Location"], wait=60)
    assert (job["status"], job["name"], job["tags"], job["owner"]) == (
        "succeeded",
        "<b>née</b>",
        ["a", "b"],
        "admin",
    )
    assert (job["config"]["steps"], job["progress"]["total_steps"]) == (None, 10)
    assert job["config"]["optimizer"].items() >= {"lr": 0.01, "name": "adamw"}.items()
    assert job["created_at"].endswith("Z")
    assert [attempt["outcome"] for attempt in job["attempts"]] == ["finished"]


def test_a_dry_run_resolves_and_queues_nothing(api, body):
    before = count(api)
    response = api.post("/jobs?dry_run=true", json=body | {"preset": None})
    assert (response.status_code, response.json()["config"]["width_factor"]) == (200, 1)
    assert count(api) == before


@pytest.mark.parametrize(
    ("change", "path", "fix"),
    [
        ({"datset": "x"}, "datset", "did you mean 'dataset'?"),
        ({"config": {"optimizer": {"l_r": 1}}}, "config.optimizer.l_r", "did you mean 'lr'?"),
        ({"config": {"optimizer": {"lr": -1}}}, "config.optimizer.lr", "greater than 0"),
        ({"config": {"optimizer": {"lr": "NaN"}}}, "config.optimizer.lr", "finite"),
        ({"config": {"log_every": "often"}}, "config.log_every", '"5 epochs"'),
        ({"config": {"steps": 5, "epochs": 5}}, "config", "either steps or epochs"),
        ({"config": {"schedule": {"min_lr": 1}}}, "config", "at most optimizer.lr"),
        ({"config": {"accumulate": 99}}, "config", "at most batch_size"),
        ({"config": {"charset": "aba"}}, "config.charset", "'a' is in the charset twice"),
        ({"config": {"train_sources": "../x.txt"}}, "config.train_sources", "relative to its"),
        ({"trainer": "text-recognition"}, "trainer", "did you mean 'text_recognition'?"),
        ({"trainer": None}, "trainer", "choose from text_recognition"),
        ({"preset": "Small"}, "preset", "did you mean 'small'?"),
        ({"dataset": None}, "dataset", "name a dataset"),
        ({"dataset": "/no/such/folder"}, "dataset", "there is no folder /no/such/folder"),
        ({"dataset": "data/words"}, "dataset", "give an absolute path"),
        ({"kind": "evaluate"}, "weights", "name the job or the model"),
        ({"weights": "nothing"}, "weights", "there is no job or model 'nothing'"),
        ({"weights": "a@first"}, "weights", "@best"),
        ({"resources": {"device": "tpu"}}, "resources.device", "'cuda'"),
        ({"name": "a\u0000b"}, "name", "control characters"),
    ],
)
def test_a_bad_request_names_the_field_and_the_fix(api, body, change, path, fix):
    before = count(api)
    response = api.post("/jobs", json=body | change)
    assert (response.status_code, response.headers["Content-Type"]) == (
        422,
        "application/problem+json",
    )
    (error,) = response.json()["errors"]
    assert error["path"] == path
    assert fix in error["message"]
    assert count(api) == before


def test_a_mistyped_parameter_is_refused(api, body):
    assert "did you mean 'dry_run'?" in api.post("/jobs?dry-run=true", json=body).json()["detail"]
    assert "did you mean 'status'?" in api.get("/jobs?stauts=running").json()["detail"]
    assert api.get("/jobs?_=1798880400").status_code == 200


def test_an_unknown_layout_is_refused_with_the_known_ones(api, body, words):
    detail = api.post("/jobs", json=body | {"dataset": str(words / "train")}).json()["detail"]
    assert "unknown layout" in detail
    assert "<TAB>" in detail


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"{'trainer': 1}", 422),
        (b"", 422),
        (b"[]", 422),
        (b'{"timeout_seconds": NaN}', 422),
        (b'{"name": "\\ud800"}', 422),
        (b'{"trainer": "text_recognition", "config": {"\\ud800": 1}}', 422),
        (b"\xff\xfe\xfd", 400),
        (b"[" * 100_000, 422),
        (b" " * 2**21, 413),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_malformed_body_is_a_problem(api, content, status):
    response = api.post("/jobs", content=content)
    assert (response.status_code, response.json()["status"]) == (status, status)


def test_one_idempotency_key_makes_one_job(api, body):
    def post(request):
        return api.post("/jobs", json=request, headers={"Idempotency-Key": "once"})

    before = count(api)
    with ThreadPoolExecutor(6) as pool:
        assert len({response.json()["id"] for response in pool.map(post, [body] * 6)}) == 1
    assert post(body | {"priority": 1}).json()["code"] == "idempotency_key_reused"
    assert count(api) == before + 1


def test_jobs_are_filtered_and_paged_newest_first(api, park):
    ids = [park(name=f"Sweep 10% #{n}", tags=["paged", f"n{n % 2}"]) for n in range(5)]

    def listed(**query):
        return [job["id"] for job in api.read("/jobs", **query)["items"]]

    first = api.read("/jobs", tag="paged", limit=3)
    second = api.read("/jobs", tag="paged", limit=3, cursor=first["next"])
    assert [job["id"] for job in first["items"] + second["items"]] == ids[::-1]
    assert second["next"] is None
    assert listed(tag=["paged", "n1"], status="queued", owner="admin") == [ids[3], ids[1]]
    assert listed(q="sweep 10% #2") == [ids[2]]
    assert listed(q="s%#") == listed(tag="paged", status="running") == listed(trainer="reid") == []
    assert listed(tag="paged", kind="predict") == [] != listed(tag="paged", kind="train")


def test_a_patch_changes_only_what_it_names(api, park):
    job_id = park(name="old", tags=["kept", "dropped"])
    job = api.call("PATCH", f"/jobs/{job_id}", json={"tags": ["kept", "new"], "priority": 3})
    assert (job["name"], job["tags"], job["priority"]) == ("old", ["kept", "new"], 3)


def test_a_queued_job_says_what_it_waits_for(api, park, words):
    assert "the worker 'absent'" in api.read(f"/jobs/{park()}", wait=0.1)["waiting_for"]
    on_gpu = api.read(f"/jobs/{api.train(words, resources={'device': 'cuda'})}", wait=1.5)
    assert (on_gpu["status"], on_gpu["waiting_for"]) == (
        "queued",
        "a GPU; no running worker has one",
    )
