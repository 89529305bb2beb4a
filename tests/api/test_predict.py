import gzip
import json

import httpx
import pytest

from tests.support.archives import zipped
from tests.support.services import eventually


@pytest.fixture
def crop(words):
    return (words / "test/00000.jpg").read_bytes()


def test_one_image_gets_the_answer_that_a_job_gives(api, server, trained, words, crop):
    whole = api.wait(api.submit(kind="predict", weights=trained["id"], dataset=str(words / "test")))
    lines = api.get(f"/jobs/{whole['id']}/artifacts/predictions.jsonl").text.splitlines()
    wanted, before = json.loads(lines[0]), set(server.home.glob("files/datasets/*"))

    answer = api.call("POST", "/predict", params={"weights": trained["id"]}, content=crop)
    (row,) = answer["answers"]
    assert (row["text"], row["confidence"]) == (
        wanted["text"],
        pytest.approx(wanted["confidence"], 1e-3),
    )
    assert list(answer["files"]) == ["predictions.jsonl"]
    assert httpx.get(answer["files"]["predictions.jsonl"], trust_env=False).json() == row
    assert not [each for each in api.read("/datasets")["items"] if each["name"].startswith("input")]
    api.call("DELETE", f"/jobs/{answer['job']}")
    eventually(lambda: set(server.home.glob("files/datasets/*")) == before)


def test_several_files_come_as_an_archive_or_a_form(api, trained, crop):
    files = {"a.jpg": crop, "b/ü.jpg": crop}
    for body in {"content": zipped(files)}, {"files": [("f", each) for each in files.items()]}:
        answer = api.call("POST", "/predict", params={"weights": trained["id"]}, **body)
        assert [row["file"] for row in answer["answers"]] == list(files)


def test_it_runs_beside_training_with_the_checkpoint_so_far(api, words, crop):
    busy = [api.train(words, {"steps": 10**6, "evaluate_every": 20}) for _ in range(2)]
    for job_id in busy:
        api.wait_for_step(job_id, 41)
    answer = api.call("POST", "/predict", params={"weights": busy[0]}, content=crop)
    assert api.read(f"/jobs/{answer['job']}")["attempts"][0]["device"] == "cpu:spare"
    assert [len(api.read(f"/jobs/{job_id}")["attempts"]) for job_id in busy] == [1, 1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"content": b"words"}, "no image, zip or tar"),
        ({"content": b"\xff\xd8\xff\xe0\x00\x10JF"}, "cannot read the image"),
        ({"content": gzip.compress(bytes(9999))[:14]}, "cannot unpack"),
        ({"content": zipped({"notes.txt": ""})}, "holds no images"),
        ({"files": {"f": ("../a.jpg", b"")}}, "leaves the"),
        ({"files": {"f": ("a.jpg", b"broken")}}, "nothing usable"),
    ],
)
def test_bad_input_is_named(api, trained, body, cause):
    refused = api.post("/predict", params={"weights": trained["id"]}, **body)
    assert refused.status_code == 422
    assert cause in refused.json()["detail"]
