import csv
from pathlib import Path

import pytest

from tests.client.conftest import TINY
from traindock import SweepFailed

SEARCH = """
job:
  trainer: text_recognition
  preset: tiny
space:
  optimizer.lr: {choices: [1e-9, 3e-3]}
  charset: {choices: [0123456789]}
metric: validation/loss
"""


def test_a_sweep_file_keeps_its_values_as_typed(traindock, words):
    Path("sweep.yaml").write_text(SEARCH)
    settings = "-s", f"dataset={words}", "-s", "seed=7", "-s", "job.seed=8", "-s", "prune=no"
    sweep = traindock("sweep", "sweep.yaml", *settings, "--dry-run", "--json")
    assert [each["choices"] for each in sweep["space"].values()] == [[1e-9, 3e-3], ["0123456789"]]
    assert (sweep["seed"], sweep["job"]["config"], sweep["prune"]) == (7, {"seed": 8}, False)
    mistyped = SEARCH.replace("charset", "charst")
    refusal = traindock("sweep", "-", "--data", words, input=mistyped, status=2)
    assert "space.charst: unknown key; did you mean 'charset'" in refusal.stderr


def test_a_trial_that_waited_ends_as_the_same_job_would_alone(client, traindock, submit, words):
    job = TINY | {"dataset": str(words), "config": {"steps": 60, "evaluate_every": 6}}
    space = {"optimizer.lr": {"choices": [3e-3, 1e-9]}}
    started = client.submit_sweep(job=job, space=space, metric="validation/loss", name="rates")
    sweep = traindock("sweeps", "watch", "rates", "--json")
    assert sweep == client.wait_for_sweep(started)
    alone = client.wait(submit(config=job["config"] | {"optimizer": {"lr": 3e-3}}))
    assert client.job(sweep["best"])["result"] == alone["result"]
    assert sweep["best_value"] == alone["result"]["validation/loss"]
    rows = csv.DictReader(traindock("sweeps", "show", "rates", "--csv").stdout.splitlines())
    assert [row["job"] for row in rows] == [trial["job"] for trial in sweep["trials"]]
    assert sweep["best"] in traindock("sweeps").stdout


def test_evaluations_are_swept_on_validation_data(client, traindock, trained):
    job = {"kind": "evaluate", "weights": trained["id"]}
    grid = client.submit_sweep(job=job, space={"protocol": {"choices": ["alnum"]}}, sampler="grid")
    (row,) = client.wait_for_sweep(grid)["table"]
    assert row["scores"]["validation/loss"]["mean"] == trained["result"]["validation/loss"]
    assert "(n=1)" in traindock("sweeps", "show", grid["id"]).stdout


def test_a_sweep_is_cancelled_and_deleted(client, traindock, words):
    job = TINY | {"dataset": str(words), "resources": {"worker": "absent"}}
    sweep = client.submit_sweep(job=job, space={"seed": {"low": 0, "high": 9}}, sampler="grid")
    with pytest.raises(TimeoutError):
        client.wait_for_sweep(sweep, timeout_seconds=0.2)
    traindock("sweeps", "cancel", sweep["id"][:6])
    with pytest.raises(SweepFailed, match="was cancelled"):
        client.wait_for_sweep(sweep)
    traindock("sweeps", "delete", sweep["id"], "--jobs", "--yes")
    assert not client.jobs(search=sweep["id"])
    assert sweep["id"] not in [each["id"] for each in client.sweeps()]
