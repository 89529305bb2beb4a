"""Every family through a real server, and the config values that name other weights."""

import io
import pkgutil

import httpx
import pytest
import safetensors.torch
import torchvision
from PIL import Image, ImageOps

from tests.models.conftest import altered
from tests.support.daemons import Api, Server
from tests.video_inpainting.films import box_mask, pictures, write_film, write_images
from trainers.engine.contract import SAMPLES
from trainers.registry import TRAINERS

BRIEF = {"steps": 2, "evaluate_every": 2}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("families") / "home"
    with Server(home, cpu_slots=2, hub_models="timm/resnet18.*", HF_HUB_OFFLINE=1) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="module")
def api(server):
    return server.api


@pytest.fixture(scope="module")
def folders(api, tmp_path_factory):
    """Each trainer's sample data, registered under its name."""
    found = {}
    for name, descriptor in TRAINERS.items():
        found[name] = tmp_path_factory.mktemp(name)
        pkgutil.resolve_name(descriptor.write_sample)(found[name], SAMPLES)
        api.call("POST", "/datasets", json={"name": name, "path": str(found[name])})
    return found


def request_for(trainer, **config):
    return {"trainer": trainer, "dataset": trainer, "preset": "tiny", "config": BRIEF | config}


def something_to_try(trainer, folder):
    kind = TRAINERS[trainer].predicts_from
    if kind == "prompt":
        return {"content": "a person walks forward"}
    images = sorted(folder.rglob("*.jpg"))
    if kind == "image":
        return {"content": images[0].read_bytes()}
    frames = [(f"frames/{each.name}", each.read_bytes()) for each in images[:4]]
    ImageOps.expand(Image.new("L", (8, 8), "white"), 12).save(mask := io.BytesIO(), "PNG")
    return {"files": [("file", each) for each in [*frames, ("mask.png", mask.getvalue())]]}


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_model_of_every_family_scores_and_predicts_without_its_job(api, folders, trainer):
    job = api.wait(api.submit(**request_for(trainer)))
    assert job["best"]["value"] == job["result"][job["best"]["name"]]
    api.call("POST", "/models", json={"name": trainer, "weights": job["id"]})
    api.call("DELETE", f"/jobs/{job['id']}")
    scores = api.wait(api.submit(kind="evaluate", weights=trainer))["result"]
    assert scores
    assert scores.items() <= job["result"].items()

    if TRAINERS[trainer].predicts_from:
        body = something_to_try(trainer, folders[trainer])
        files = api.call("POST", "/predict", params={"weights": trainer}, **body)["files"]
        assert files
        assert all(httpx.get(url, trust_env=False).content for url in files.values())


def test_the_second_stage_waits_for_the_first_and_then_carries_it(api, folders, tmp_path):
    first = api.submit(**request_for("flow_completion"), resources={"worker": "absent"})
    second = api.submit(**request_for("video_inpainting", flow_completion=first))
    assert first in api.read(f"/jobs/{second}")["waiting_for"]
    assert api.delete(f"/jobs/{first}").json()["code"] == "job_needed"
    api.act(first, "pause")
    api.act(first, "resume", resources={"worker": None})
    epe = pytest.approx(api.wait(first)["result"]["test/epe"], rel=1e-6)
    assert api.wait(second)["result"]["test/epe"] == epe
    assert set(api.weights(first, "best").values()) <= set(api.weights(second).values())

    api.call("DELETE", f"/jobs/{first}")
    api.act(second, "resume", config={"steps": 3})
    result = api.wait(second)["result"]
    assert api.wait(api.submit(kind="evaluate", weights=second))["result"].items() <= result.items()
    write_film(tmp_path / "clip.mp4", pictures(3))
    write_images(tmp_path, [box_mask()], "mask.png")
    files = [("file", (file.name, file.read_bytes())) for file in tmp_path.iterdir()]
    assert "inpainted.mp4" in api.post("/predict", params={"weights": second}, files=files).text
    wrong = api.post("/jobs", json=request_for("video_inpainting", flow_completion=second))
    assert "is of video_inpainting, not flow_completion" in wrong.json()["detail"]


def test_a_score_names_the_evaluator_that_it_waited_for(api, folders):
    evaluator = api.submit(**request_for("motion_evaluator"))
    job = api.wait(api.submit(**request_for("text_to_motion", evaluator=evaluator)))
    assert job["result"]["test/evaluator"].startswith(evaluator)
    api.call("DELETE", f"/jobs/{evaluator}")
    assert api.call("POST", "/predict", params={"weights": job["id"]}, content="walk")["answers"]


def test_a_trunk_comes_from_an_upload_where_the_hub_is_out_of_reach(api, folders):
    def train(pretrained):
        return request_for("reid", network="resnet18", pretrained=pretrained)

    job = api.wait(api.submit(**train("timm/resnet18.absent")), "failed")
    assert job["error"]["code"] == "download_failed"
    assert "timm/resnet18.absent" in job["error"]["message"]
    for name, cause in ("acme/net", "TRAINDOCK_HUB_MODELS"), ("/no/file", "there is no /no/file"):
        assert cause in api.post("/jobs", json=train(name)).json()["detail"]

    trunk = torchvision.models.resnet18().state_dict()
    trunk["conv1.weight"].fill_(0.25)
    api.call("PUT", "/models/trunk", content=safetensors.torch.save(trunk))
    job_id = api.wait(api.submit(**train("trunk")))["id"]
    weights = safetensors.torch.load(api.get(f"/jobs/{job_id}/weights").content)
    (first_layer,) = (each for each in weights.values() if each.shape == (64, 3, 7, 7))
    assert first_layer.min() > 0.2
    api.call("DELETE", "/models/trunk")
    api.wait(api.submit(kind="evaluate", weights=job_id))


def test_a_member_cannot_name_a_path_for_weights(api, server, folders, tmp_path):
    request = request_for("text_to_motion", text_encoder=str(tmp_path))
    assert api.post("/jobs?dry_run=true", json=request).status_code == 200
    trained = api.wait(api.submit(**request_for("text_to_motion")))["id"]
    (file := tmp_path / "weights").write_bytes(api.get(f"/jobs/{trained}/weights").content)
    forged = altered(file, tmp_path / "forged", text_encoder=str(tmp_path)).read_bytes()
    token = api.call("POST", "/tokens", json={"name": "guest"})["token"]
    with Api(server.url, token) as member:
        assert member.post("/jobs", json=request).status_code == 403
        member.call("PUT", "/models/forged", content=forged)
        assert member.post("/predict?weights=forged", content="walk").status_code == 403
