import csv
import http.client
import json
import re
import time

import httpx
import pytest
from safetensors import safe_open

from tests.support.board import api_scalars, board_scalars, download_board
from tests.support.daemons import TOKEN, parse_events, replay


@pytest.fixture
def at(trained):
    return f"/jobs/{trained['id']}"


def test_metrics_are_chosen_by_name_and_step(api, trained, at):
    everything = api.read(f"{at}/metrics")
    assert (everything["status"], everything["result"]) == ("succeeded", trained["result"])
    assert {name: points["values"][-1] for name, points in everything["series"].items()} == trained[
        "latest"
    ]
    some = api.read(f"{at}/metrics", name=["train/loss", "train/lr"], after_step=10, max_points=2)
    assert {name: points["steps"] for name, points in some["series"].items()} == {
        "train/loss": [20, 40],
        "train/lr": [20, 40],
    }


def test_csv_holds_the_same_points(api, trained, at):
    rows = csv.DictReader(api.get(f"{at}/metrics?format=csv&name=train/loss").text.splitlines())
    points = [(int(row["step"]), float(row["value"])) for row in rows]
    assert points == api.curves(trained["id"])["train/loss"]


def test_a_stream_is_live_and_goes_on_where_a_client_left_it(api, brake):
    job_id = api.pace({"steps": 400, "evaluate_every": 200} | brake.config)
    first = []
    for event in api.events(job_id):
        first.append(event)
        if event[1] == "metrics":
            break
    assert api.read(f"/jobs/{job_id}")["status"] == "running"
    brake.release()
    events = first + list(api.events(job_id, after=first[-1][0]))
    numbers = [number for number, _, _ in events[:-1]]
    assert numbers == sorted(set(numbers))
    assert replay(events) == api.curves(job_id)
    assert [data["status"] for _, name, data in events if name == "status"] == [
        "queued",
        "running",
        "succeeded",
    ]
    assert {name for _, name, _ in events} >= {"progress", "checkpoint", "artifact"}
    assert events[-1][1:] == (
        "end",
        {"status": "succeeded", "result": api.wait(job_id)["result"], "error": None},
    )


def test_followed_metrics_are_the_event_stream(api, trained, at):
    response = api.get(f"{at}/metrics?follow=true")
    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert list(parse_events(response.text.split("\n"))) == list(api.events(trained["id"]))
    assert api.get("/jobs/nothing/events").status_code == 404


def test_the_log_tells_the_run(api, trained, at):
    log = api.log(trained["id"])
    parts = [
        r'config: \{"steps": 40',
        r"gt_train.txt: 180 used, 0 skipped",
        r"parameters: [\d,]+ trainable",
        r"device: cpu",
        r"step 10/40  epoch 1.00  elapsed 0:00:\d\d  loss [\d.]+ .* step [\d.]+ ms  data [\d.]+ ms",
        r"step 10  validation/loss",
        r"saved the checkpoint of step 10",
    ]
    assert re.search("(?s)" + ".*".join(parts), log)
    for lines in 0, 1, 7, 10_000:
        expected = log.splitlines(keepends=True)[-lines:] if lines else []
        assert api.get(f"{at}/logs?tail={lines}").text == "".join(expected)


def test_a_followed_log_ends_with_the_job(api, words):
    job_id = api.train(words)
    followed = api.get(f"/jobs/{job_id}/logs?follow=true").text
    assert "result: " in followed
    assert followed == api.log(job_id)


def test_retention_keeps_two_resume_points_and_their_best(api, server, trained, at):
    checkpoints = api.read(f"{at}/checkpoints")["items"]
    events = [data for _, name, data in api.events(trained["id"]) if name == "checkpoint"]
    bests = {max(e["step"] for e in events if e["best"] and e["step"] <= step) for step in (30, 40)}
    assert [each["step"] for each in checkpoints] == sorted({30, 40} | bests)
    assert [each["step"] for each in checkpoints if each["best"]] == [
        trained["result"]["best_step"]
    ]
    stored = (server.home / "files/jobs" / trained["id"]).rglob("weights.safetensors")
    assert sorted(int(file.parent.name) for file in stored) == [
        each["step"] for each in checkpoints
    ]


def test_weights_are_safetensors_that_describe_themselves(api, trained, at, tmp_path):
    for query, step in ("", trained["result"]["best_step"]), ("last", 40), ("30", 30):
        file = tmp_path / f"{query}.safetensors"
        file.write_bytes(
            api.get(f"{at}/weights", params={"checkpoint": query} if query else {}).content
        )
        with safe_open(file, "np") as weights:
            about = json.loads(weights.metadata()["traindock"])
        assert (about["step"], about["config"]) == (step, trained["config"])
    assert api.get(f"{at}/weights?checkpoint=31").status_code == 404
    assert "best, last or a step" in api.get(f"{at}/weights?checkpoint=first").json()["detail"]


def test_artifacts_are_listed_and_served_inert_with_ranges(api, at):
    first = api.read(f"{at}/artifacts", limit=4)
    listed = first["items"] + api.read(f"{at}/artifacts", cursor=first["next"])["items"]
    assert listed == api.read(f"{at}/artifacts")["items"]
    for artifact in listed:
        assert len(api.get(f"{at}/artifacts/{artifact['path']}").content) == artifact["size"]
    part = api.get(f"{at}/artifacts/previews/crops/000000010.png", headers={"Range": "bytes=1-3"})
    assert (part.status_code, part.content, part.headers["Content-Type"]) == (
        206,
        b"PNG",
        "image/png",
    )
    assert (part.headers["X-Content-Type-Options"], part.headers["Content-Security-Policy"]) == (
        "nosniff",
        "sandbox",
    )


@pytest.mark.parametrize(
    "path", ["../../../../traindock.db", "%2e%2e/checkpoints", "/etc/hosts", "a%00"]
)
def test_an_artifact_path_leads_nowhere_else(server, at, path):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)  # It sends a path as it is.
    connection.request(
        "GET", f"{at}/artifacts/{path}", headers={"Authorization": f"Bearer {TOKEN}"}
    )
    assert json.load(connection.getresponse())["code"] in ("not_found", "invalid")
    connection.close()


def test_tensorboard_reads_what_the_api_gives(api, trained, tmp_path):
    board = download_board(api, trained["id"], tmp_path / "board")
    assert board_scalars(board) == api_scalars(api, trained["id"])
    assert [image.step for image in board.Images("crops")] == [10, 20, 30, 40]
    assert b"prediction" in board.Tensors("readings/text_summary")[0].tensor_proto.string_val[0]


def test_a_link_reads_one_job_until_it_expires(api, server, at, park):
    links = api.call("POST", f"{at}/links")
    short = api.call("POST", f"{at}/links", json={"expires_seconds": 1})
    signed = {"link": links["link"]}
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        for part in "events", "metrics", "logs", "weights", "artifacts":
            assert stranger.get(links[part]).status_code == 200
        assert (
            stranger.get(f"{at}/artifacts/data_report.json", params=signed).json()["splits"]["test"]
            == 20
        )
        refused = [
            stranger.get(f"/jobs/{park()}/logs", params=signed),
            stranger.get("/jobs", params=signed),
            stranger.post(f"{at}/links", params=signed),
            stranger.delete(at, params=signed),
            stranger.get(f"{at}/logs", params={"link": "9" + links["link"]}),
            time.sleep(1.1) or stranger.get(short["logs"]),
        ]
    assert [response.status_code for response in refused] == [401] * 6


def test_a_span_of_steps_and_a_folder_of_files_can_be_asked_for(api, trained):
    job = f"/jobs/{trained['id']}"
    series = api.read(f"{job}/metrics", after_step=10, until_step=30)["series"]
    assert series["train/loss"]["steps"] == [20, 30]
    paths = [
        each["path"] for each in api.read(f"{job}/artifacts", prefix="previews/crops/")["items"]
    ]
    assert paths == [f"previews/crops/{step:09d}.png" for step in (10, 20, 30, 40)]
