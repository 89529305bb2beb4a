import io
import json
import tarfile

import pytest
import safetensors.torch
import torch

from tests.support.archives import zipped


def torch_file(content, **options):
    out = io.BytesIO()
    torch.save(content, out, **options)
    return out.getvalue()


def checkpoint(**changes):
    about = {"trainer": "text_recognition", "config": {"steps": 1}, "step": 1, "fingerprint": {}}
    metadata = {"traindock_format": "1", "traindock": json.dumps(about | changes)}
    return safetensors.torch.save({}, metadata)


def test_a_named_checkpoint_outlives_its_job(api, words):
    job = api.wait(api.train(words, {"steps": 4}))
    model = api.call("POST", "/models", json={"name": "reader", "weights": job["id"]})
    assert (model["job"], model["scores"]) == (job["id"], job["result"])
    assert (model["trainer"], model["config"]) == ("text_recognition", job["config"])
    assert model["fingerprint"]
    assert model["versions"]["torch"] == torch.__version__
    weights = api.get(f"/jobs/{job['id']}/weights").content
    api.call("DELETE", f"/jobs/{job['id']}")

    assert model in api.read("/models")["items"]
    assert api.get("/models/reader/weights").content == weights
    scores = api.wait(api.submit(kind="evaluate", weights="reader"))["result"]
    assert scores["test/loss"] == job["result"]["test/loss"]
    again = api.post("/models", json={"name": "reader", "weights": "reader"})
    assert again.json()["code"] == "name_taken"


def test_a_checkpoint_that_was_not_the_best_has_its_validation_scores(api, words):
    config = {"steps": 2, "evaluate_every": 1, "optimizer": {"lr": 1e-9}}
    job = api.wait(api.train(words, config))
    step = 3 - job["result"]["best_step"]
    model = api.call("POST", "/models", json={"name": "other", "weights": f"{job['id']}@{step}"})
    assert (step, model["scores"]["validation/loss"]) in api.curves(job["id"])["validation/loss"]
    assert "test/loss" not in model["scores"]


def test_downloaded_weights_work_again_when_uploaded(api, server, trained, words):
    weights = api.get(f"/jobs/{trained['id']}/weights").content
    api.call("PUT", "/models/brought", content=zipped({"run/best.safetensors": weights}))
    request = {"kind": "evaluate", "weights": "brought", "dataset": str(words)}
    job_id = api.submit(**request, resources={"worker": "absent"})
    assert api.delete("/models/brought").json()["code"] == "model_needed"
    api.act(job_id, "cancel")
    api.act(job_id, "resume", resources={"worker": None})
    assert api.wait(job_id)["result"]["test/loss"] == trained["result"]["test/loss"]

    api.call("DELETE", "/models/brought")
    assert not list((server.home / "files/models").rglob("best.safetensors"))
    assert "no job or model 'brought'" in api.post("/jobs", json=request).json()["detail"]


@pytest.mark.parametrize(
    "content",
    [
        safetensors.torch.save({"w": torch.ones(2)}),
        torch_file({"w": torch.ones(2)}),
        torch_file({"w": torch.ones(2)}, _use_new_zipfile_serialization=False),
    ],
    ids=["safetensors", "torch", "old torch"],
)
def test_weights_of_no_trainer_are_kept_but_are_no_starting_point(api, content):
    assert api.call("PUT", "/models/trunk", content=content)["trainer"] is None
    assert api.get("/models/trunk/weights").content == content
    refused = api.post("/jobs", json={"kind": "evaluate", "weights": "trunk"})
    assert "no trainer knows" in refused.json()["detail"]
    api.call("DELETE", "/models/trunk")


def test_a_folder_comes_back_as_a_tar(api):
    files = {"config.json": "{}", "model.safetensors": safetensors.torch.save({})}
    api.call("PUT", "/models/codé", content=zipped(files))
    answer = api.get("/models/codé/weights")
    assert answer.headers["content-disposition"].endswith("''cod%C3%A9.tar")
    with tarfile.open(fileobj=io.BytesIO(answer.content)) as archive:
        assert archive.getnames() == ["codé", *(f"codé/{name}" for name in files)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no whole safetensors"),
        (safetensors.torch.save({"w": torch.ones(9)})[:-4], "no whole safetensors"),
        (zipped({"notes.txt": "hello"}), "holds no safetensors"),
        (safetensors.torch.save({}, {"traindock_format": "99"}), "newer traindock"),
        (safetensors.torch.save({}, {"traindock_format": "1", "traindock": "[1]"}), "damaged"),
        (checkpoint(step=10**30), "damaged"),
        (checkpoint(fingerprint={"a": "\ud800"}), "damaged"),
        (torch_file({}).replace(b"PK\x01\x02", b"PK\x01\x03"), "cannot unpack"),
    ],
    ids=["empty", "cut", "no weights", "newer", "forged", "step", "text", "damaged torch"],
)
def test_a_bad_upload_is_refused_and_leaves_nothing(api, server, content, cause):
    before = set((server.home / "files").rglob("models/*"))
    refused = api.put("/models/bad", content=content).json()
    assert refused["code"] in ("bad_weights", "bad_archive")
    assert cause in refused["detail"]
    assert set((server.home / "files").rglob("models/*")) == before


def test_a_model_is_not_named_like_a_job_nor_made_of_an_unfinished_one(api, park):
    job_id = park()
    assert api.post("/models", json={"name": job_id, "weights": job_id}).status_code == 422
    assert api.post("/models", json={"name": "early", "weights": job_id}).status_code == 409


def test_a_warm_start_can_take_the_optimizers_state(api, trained):
    def run(**config):
        request = {"weights": f"{trained['id']}@last", "preset": "tiny"}
        return api.submit(**request, config={"steps": 2, **config})

    cold, warm, wrong = run(), run(warm_optimizers=["main"]), run(warm_optimizers=["mian"])
    assert api.outcome(cold)[2] != api.outcome(warm)[2]
    assert "did you mean 'main'" in api.wait(wrong, "failed")["error"]["message"]
