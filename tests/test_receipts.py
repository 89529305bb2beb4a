"""The README's walk with curl alone, on real receipt crops; then the model without torch."""

import importlib.metadata
import json
import subprocess
import venv

import pytest

from tests.support.daemons import TOKEN, Server, parse_events
from traindock import Client


def test_the_small_preset_learns_real_receipts(real_data, tmp_path):
    dataset = real_data / "text_recognition/sroie_amounts"
    with Server(tmp_path / "home", cpu_slots=2) as server:

        def curl(path, body=None):
            command = [
                "curl",
                "-sSN",
                "--fail",
                "--noproxy",
                "*",
                "-H",
                f"Authorization: Bearer {TOKEN}",
            ]
            return subprocess.check_output(
                [*command, *(["-d", json.dumps(body)] if body else []), server.url + path],
                text=True,
            )

        def run(**request):
            job_id = json.loads(curl("/jobs", request))["id"]
            return job_id, list(parse_events(curl(f"/jobs/{job_id}/events").split("\n")))

        trained, events = run(trainer="text_recognition", dataset=str(dataset), preset="small")
        losses = [
            loss for _, _, data in events if (loss := data.get("values", {}).get("train/loss"))
        ]
        accuracy = events[-1][2]["result"]["test/accuracy"]
        assert losses[-1] < losses[0] / 10
        assert accuracy >= 0.95

        assert (
            run(kind="evaluate", weights=trained)[1][-1][2]["result"]["test/accuracy"] == accuracy
        )

        predicted, _ = run(kind="predict", weights=trained, dataset=str(dataset / "test"))
        lines = curl(f"/jobs/{predicted}/artifacts/predictions.jsonl").splitlines()
        answers = list(map(json.loads, lines))
        truths = dict(
            line.split("\t") for line in (dataset / "gt_test.txt").read_text().splitlines()
        )
        right = sum(answer["text"] == truths[f"test/{answer['file']}"] for answer in answers)
        assert right / len(truths) == accuracy

        with Client(server.url, TOKEN) as client:
            client.export(trained, tmp_path)

    command = [bare_python(tmp_path / "venv"), tmp_path / "example.py"]
    printed = subprocess.check_output(
        [*command, *(answer["file"] for answer in answers)], cwd=dataset / "test", env={}
    )
    assert list(map(json.loads, printed.splitlines())) == [
        answer | {"confidence": pytest.approx(answer["confidence"], abs=1e-4)} for answer in answers
    ]


def bare_python(folder):
    """A new environment that has links to NumPy, Pillow and onnxruntime, and nothing else."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for library in map(importlib.metadata.distribution, ["numpy", "pillow", "onnxruntime"]):
        for name in {file.parts[0] for file in library.files} - {".."}:
            (packages / name).symlink_to(library.locate_file(name))
    return folder / "bin/python"
