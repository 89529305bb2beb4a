"""Plugins in a real server, beside broken ones."""

import io
import json
import shutil
import signal
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.dashboard.chromium import chromium
from tests.dashboard.conftest import visiting  # noqa: F401
from tests.dashboard.visits import expect_status, lines
from tests.plugins.conftest import SAMPLES
from tests.support.daemons import Server, is_alive
from tests.support.services import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "image_classification.py"
BROKEN = {
    "raises.py": "print('about to fail')\nimport no_such_library",
    "crashes.py": "import os\nos._exit(3)",
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my plugins")
    for name, text in BROKEN.items():
        (folder / name).write_text(text)
    (folder / "own").mkdir()
    shutil.copy(SAMPLES, folder / "own")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    files = [*(folder / name for name in BROKEN), folder / "own/samples.py", EXAMPLE]
    with Server(folder / "home", plugins=",".join(map(str, files)), cpu_slots=2) as running:
        eventually(lambda: all(p["error"] or p["version"] for p in plugins(running.api)), 120)
        running.api.call("POST", "/datasets", json={"name": "noise", "sample": "noisy"})
        yield running


@pytest.fixture
def api(server):
    return server.api


def plugins(api):
    return api.read("/workers/embedded")["plugins"]


def train(api, **config):
    return api.submit(trainer="noisy", preset="tiny", dataset="noise", config=config)


def test_broken_plugins_are_reported(server, api):
    raises, crashes, *sound = plugins(api)
    assert "No module named 'no_such_library' (raises.py line 2)" in raises["error"]
    assert "exited with status 3" in crashes["error"]
    assert [each["error"] for each in sound] == [None, None]
    assert "about to fail" in server.log.read_text()
    refusal = api.post("/jobs", json={"trainer": "noisi"}).json()["detail"]
    assert "did you mean 'noisy'" in refusal and "no_such_library" in refusal


def test_the_api_checks_the_schema_and_the_job_the_rest(api):
    request = {"trainer": "noisy", "dataset": "noise", "config": {"widht": 1}}
    assert api.post("/jobs", json=request).json()["errors"] == [
        {"path": "config.widht", "message": "unknown key; did you mean 'width'?"}
    ]
    assert "for it alone" in api.post("/jobs", json={"trainer": "reid", "dataset": "noise"}).text
    error = api.wait(train(api, width=3), "failed")["error"]
    assert error == {"code": "bad_config", "message": "config.width: it must be even"}


def test_the_example_learns_and_predicts_and_shows_in_the_dashboard(server, api, visiting):  # noqa: F811
    api.call("POST", "/datasets", json={"name": "colours", "sample": "image_classification"})
    request = {"trainer": "image_classification", "dataset": "colours", "preset": "tiny"}
    page = (visit := visiting(server)).open(f"#/new?request={json.dumps(request)}")
    page.locator("summary", has_text="Image classification settings").click()
    expect(page.get_by_label("network")).to_have_attribute("placeholder", "test_resnet")
    page.get_by_role("button", name="Start the job").click()
    expect_status(page, "Succeeded")
    assert lines(page)
    expect(visit.open("#/workers").get_by_text("no_such_library")).to_be_visible()

    job = api.read("/jobs", sort="-best", trainer="image_classification")["items"][0]
    assert job["best"]["name"] == "validation/accuracy" and job["best"]["value"] > 0.9
    weights = api.get(f"/jobs/{job['id']}/weights").content
    assert api.call("PUT", "/models/colours", content=weights)["trainer"] == request["trainer"]
    Image.new("RGB", (50, 40), (90, 165, 90)).save(picture := io.BytesIO(), "png")
    answer = api.call("POST", "/predict?weights=colours", content=picture.getvalue())
    assert answer["answers"][0]["class"] == "green"


def test_a_killed_job_takes_its_loaders_along_and_resumes_exactly(server, api):
    config = {"steps": 150, "checkpoint_every": 10, "evaluate_every": 50, "loader_workers": 2}
    expected = api.outcome(train(api, **config))
    job = train(api, **config)
    eventually(lambda: api.read(f"/jobs/{job}/checkpoints")["items"])
    first, *loaders = sorted(server.job_processes(), key=lambda each: len(each.parents()))
    first.send_signal(signal.SIGKILL)
    assert len(loaders) == 3
    eventually(lambda: not any(map(is_alive, loaders)))
    assert api.outcome(job) == expected
    assert api.read(f"/jobs/{job}")["attempts"][1]["from_step"] > 0


def test_an_edit_is_picked_up_and_reported_and_jobs_outlive_their_plugin(api, folder):
    file, job = folder / "own/samples.py", api.wait(train(api))["id"]
    source = file.read_text()
    trials = {"trainer": "noisy", "preset": "tiny", "dataset": "noise", "max_retries": 9}
    search = {"space": {"width": {"choices": [2, 6, 8]}}, "sampler": "grid", "parallel": 1}
    sweep = api.call("POST", "/sweeps", json={"job": trials, **search})["id"]
    file.unlink()
    eventually(lambda: api.get("/trainers/noisy").status_code == 404)
    assert api.read(f"/jobs/{job}")["best"]["name"] == "validation/loss"
    waiting = api.act(job, "resume", config={"steps": 8})["waiting_for"]
    assert "a worker that has the trainer noisy" in waiting and "no Python file" in waiting

    file.write_text(
        source.replace("    width: int = 4\n", "    width: int = 4\n    depth: int = 1\n")
    )
    assert api.wait(job)["progress"]["step"] == 8
    assert "the code of noisy has changed since step 6" in api.log(job)
    ended = api.read(f"/sweeps/{sweep}", wait=120)
    assert [trial["status"] for trial in ended["trials"]] == ["succeeded"] * 3
    assert "depth" in api.read("/trainers/noisy")["config_schema"]["properties"]
