"""The command line, against a real server."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.client.conftest import ENDLESS

JOB = "trainer: text_recognition\npreset: tiny\nconfig:\n  evaluate_every: 10\n"


def test_a_local_folder_is_uploaded_once_and_trained_on(traindock, client, words):
    Path("job.yaml").write_text(JOB)
    command = "submit", "job.yaml", "--data", words, "--set", "optimizer.lr=3e-4"
    first = traindock(*command, "--watch")
    job = client.job(first.stdout.strip())
    assert (job["status"], job["config"]["optimizer"]["lr"]) == ("succeeded", 0.0003)
    for told in "uploading", "validation: ", "test/accuracy", f"job {job['id']} succeeded":
        assert told in first.stderr
    second = traindock(*command, "--set", "resources.worker=absent")
    assert "uploading" not in second.stderr
    assert client.job(second.stdout.strip())["dataset"] == job["dataset"]


def test_a_mistake_or_a_dry_run_uploads_and_queues_nothing(traindock, client, words):
    before = client.datasets(), client.jobs()
    data = shutil.copytree(words, "unsent")
    refused = traindock("submit", "-", "--data", data, "-s", "optimizer.l_r=1", input=JOB, status=2)
    assert refused.output == "traindock: config.optimizer.l_r: unknown key; did you mean 'lr'?\n"
    traindock("submit", "-", "--data", data, "--dry-run", input=JOB)
    resolved = traindock("submit", "-", "--dataset", words, "--dry-run", "--json", input=JOB)
    assert resolved["config"]["evaluate_every"] == 10
    for arguments, cause in {
        ("-", "--dataset", "./unsent"): "upload it with --data ./unsent",
        ("-", "--data", "nowhere"): "nowhere: No such file",
        ("-", "--data", data, "-s", "self=1"): "config.self: unknown key",
        ("lost.yaml",): "lost.yaml: No such file",
        (): "give a job file",
    }.items():
        assert cause in traindock("submit", *arguments, input=JOB, status=2).stderr
    for key in "self", "idempotency_key", "steps":
        assert key in traindock("submit", "-", input=f"{JOB}{key}: 1", status=2).stderr
    assert (client.datasets(), client.jobs()) == before


def test_the_exit_status_follows_the_job(traindock, client, trained, submit, park):
    failed = submit(config=ENDLESS, timeout_seconds=0.01)
    for job, status in (trained, 0), (failed, 1), (client.cancel(park()), 3):
        traindock("watch", job["id"], status=status)
        assert traindock("logs", "-f", job["id"], status=status).stdout == client.log(job)
    assert "timeout: " in traindock("watch", failed["id"], status=1).stderr
    assert "timeout: " in traindock("show", failed["id"]).stdout


def test_jobs_are_listed_and_shown(traindock, client, trained, park):
    waiting = park(tags=["listed"])
    header, row = traindock(
        "jobs", "--tag", "listed", "--status", "queued,paused"
    ).stdout.splitlines()
    assert header.split() == ["ID", "NAME", "STATUS", "AGE", "NOTE"]
    assert row.startswith(waiting["id"]) and row.endswith(waiting["waiting_for"])
    assert "--limit 0 lists all" in traindock("jobs", "-n", 1).stderr
    assert traindock("jobs", "base", "--json") == [trained]
    assert traindock("jobs", "nothing is called this").stdout == ""
    shown = traindock("show", trained["id"], "--config").stdout
    assert all(word in shown for word in ("succeeded", "test/accuracy", "embedded", "optimizer.lr"))
    assert traindock("logs", "base", "-n", 1).stdout == client.log(trained, tail=1)
    assert "text_recognition" in traindock("trainers").stdout


def test_jobs_are_listed_by_kind(traindock, client, trained, words):
    tried = client.predict(trained["id"], min(words.rglob("*.jpg")))["job"]
    listed = {job["id"] for job in traindock("jobs", "--kind", "train, evaluate", "-n0", "--json")}
    assert (trained["id"] in listed, tried in listed) == (True, False)
    assert client.jobs(kind="predict")[0]["id"] == tried
    assert "predict" in traindock("jobs", "--kind", "prediction", status=2).stderr


def test_a_job_is_named_by_its_ids_start_or_by_a_name_that_only_it_has(traindock, trained, park):
    for given in trained["id"][:8], "base":
        assert traindock("show", given, "--json") == trained
    park(name="twin"), park(name="twin")
    assert "2 jobs match" in traindock("cancel", "twin", status=2).stderr
    for given in "bas", "", trained["id"][:1]:
        assert "there is no job" in traindock("delete", given, "--yes", status=2).stderr


def test_jobs_are_steered_and_deleted(traindock, client, submit, park):
    job_id, other = submit(config=ENDLESS)["id"], park()["id"]
    next(client.follow_metrics(job_id))
    paused = traindock("pause", job_id, other, "--json")
    assert [job["status"] for job in paused] == ["paused", "paused"]
    steps = paused[0]["progress"]["step"] + 5
    ended = traindock("resume", job_id, "--set", f"steps={steps}", "--watch", "--json")
    assert (ended["status"], ended["progress"]["step"]) == ("succeeded", steps)
    partly = traindock("cancel", job_id, other, status=2)
    assert "already ended" in partly.stderr and partly.stdout == f"{other} cancelled\n"
    assert "add --yes" in traindock("delete", job_id, status=2).stderr
    traindock("delete", job_id, other, "--yes")
    assert not client.jobs(search=job_id) and not client.jobs(search=other)


def test_files_are_downloaded(traindock, client, trained):
    job_id, artifacts = trained["id"], [each["path"] for each in client.artifacts(trained)]
    best = f"{job_id}-{trained['result']['best_step']}.safetensors"
    assert traindock("download", job_id, "--json") == os.listdir() == [best]
    assert traindock("download", job_id, "-o", "runs", "--json") == [f"runs/{best}"]
    assert traindock("download", job_id, "-o", "m.safetensors").stdout == "m.safetensors\n"
    assert traindock("download", job_id, "*.json", "-o", "r").stdout == "r/data_report.json\n"
    everything = traindock("download", job_id, "--all", "-o", "v1.0", "--json")
    assert everything == [f"v1.0/{name}" for name in (*artifacts, best)]
    assert "best" in traindock("download", job_id, "--list").stdout
    assert "no artifact matches" in traindock("download", job_id, "nothing", status=2).stderr
    assert "no such checkpoint" in traindock("download", job_id, "--checkpoint", 7, status=2).stderr


def test_a_model_answers_for_local_files(traindock, trained, words):
    images = sorted(words.rglob("*.jpg"))[:2]
    table = traindock("predict", "base@last", *images, "-o", "out").stdout
    rows = list(map(json.loads, Path("out/predictions.jsonl").read_text().splitlines()))
    assert [row["file"] for row in rows] == [image.name for image in images]
    assert [line.split()[0] for line in table.splitlines()] == ["FILE", *(r["file"] for r in rows)]
    assert "either files, or a prompt" in traindock("predict", "base", status=2).stderr


def test_a_query_is_answered_with_its_nearest_matches(traindock, words):
    first, second = sorted(words.rglob("*.jpg"))[:2]
    for name, image in {"query/a": second, "gallery/b": first, "gallery/c": second}.items():
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(image, f"{name}.jpg")
    traindock("datasets", "sample", "reid", "people")
    options = "--trainer reid --preset tiny --dataset people --set steps=2 --watch"
    job = traindock("submit", *options.split(), "--json")
    table = traindock("predict", job["id"], "query", "gallery").stdout
    assert [line.split()[:3] for line in table.splitlines()[1:]] == [
        ["query/a.jpg", "1", "gallery/c.jpg"],
        ["query/a.jpg", "2", "gallery/b.jpg"],
    ]


def test_datasets_are_managed(traindock, words):
    registered = traindock("datasets", "register", words, "in-place", "--follow-links", "--json")
    assert registered["follow_links"]
    archive = shutil.make_archive("signs", "zip", words)
    assert traindock("datasets", "upload", archive).stdout.startswith("signs-")
    assert "sample" in traindock("datasets", "sample", "nothing", "x", status=2).stderr
    assert str(words) in traindock("datasets").stdout
    traindock("datasets", "delete", "in-place", "-y")
    assert "in-place" not in [each["name"] for each in traindock("datasets", "list", "--json")]


def test_models_are_managed(traindock, trained):
    model = traindock("models", "create", "base@last", "kept", "--json")
    assert f"{trained['id']}@{model['step']}" in traindock("models").stdout
    assert "config.optimizer.lr" in traindock("models", "show", "kept").stdout
    assert traindock("models", "download", "kept").stdout == "kept.safetensors\n"
    traindock("models", "delete", "kept", "--yes")
    assert traindock("models", "upload", "kept.safetensors", "kept").stdout == "kept\n"


def test_workers_and_tokens_are_managed(traindock):
    token = traindock("tokens", "create", "reader", "--role", "viewer").stdout.strip()
    assert "viewer" in traindock("tokens").stdout
    assert "embedded  ready" in traindock("workers", "--token", token).stdout
    traindock("workers", "--token", token, "drain", "embedded", status=2)
    assert "draining" in traindock("workers", "drain", "embedded").stdout
    assert traindock("workers", "resume", "embedded", "--json")["status"] == "ready"
    traindock("tokens", "revoke", "reader")
    traindock("jobs", "--token", token, status=2)


@pytest.mark.parametrize("name", ["[bold]a[/x] :smile: {0}", "a\x9b2J\u202eb"])
def test_a_jobs_name_stays_text(traindock, park, name):
    job = park(name=name)
    for command in "jobs", "show":
        assert ascii(name)[1:-1] in traindock(command, job["id"]).stdout
