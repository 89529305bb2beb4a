"""`traindock.Client` against a real server."""

import math
import pickle
import signal
import typing
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest

from tests.client.conftest import ENDLESS, TINY
from tests.client.stand_in import stand_in
from tests.support.daemons import PACED, TOKEN, Server, replay
from traindock import ApiError, Client, JobFailed, Unreachable, types


def test_the_types_have_the_fields_of_the_api(client):
    schemas = client.request("GET", "/openapi.json")["components"]["schemas"]
    names = {"Token": "NewToken", "Caller": "Identity"}
    for name, shape in vars(types).items():
        if typing.is_typeddict(shape) and not name.startswith("_"):
            spellings = names.get(name), name, f"{name}View", f"{name}-Input"
            schema = next(schemas[each] for each in spellings if each in schemas)
            added = {"id", "type"} if name.endswith("Event") else set()
            assert shape.__annotations__.keys() - added == schema["properties"].keys(), name


def test_pandas_takes_the_metrics(client, trained):
    frame = pandas.DataFrame(client.metrics(trained)).set_index("step")
    series = client.request("GET", f"/jobs/{trained['id']}/metrics")["series"]
    assert set(frame) == {"time", *series} and set(frame.dtypes.astype(str)) == {"float64"}
    for name, points in series.items():
        expected = dict(zip(points["steps"], points["values"], strict=True))
        assert frame[name].dropna().to_dict() == expected
    streamed = pandas.DataFrame(client.follow_metrics(trained)).groupby("step").last()
    assert streamed["train/loss"].equals(frame["train/loss"])
    later = client.metrics(trained, "train/loss", after_step=10)
    assert later[0].keys() == {"step", "time", "train/loss"} and later[0]["step"] == 15


def test_a_message_cut_short_is_read_again_and_null_is_nan():
    first = 'id: 1\nevent: metrics\ndata: {"step":1,"time":0,"values":{"a\u2028b":null}}\n\n'
    second = 'id: 2\nevent: metrics\ndata: {"step":2,"time":0,"values":{}}\n\n'
    streams = [first + second[:-20], f": ping\n\n{second}event: end\ndata: {{}}\n\n"]
    with (
        stand_in(lambda request: request.send(streams.pop(0).encode())) as flaky,
        Client(flaky.url) as client,
    ):
        one, two = client.follow_metrics("job")
    assert math.isnan(one["a\u2028b"]) and two["step"] == 2
    assert [each["Last-Event-ID"] for each in flaky.seen] == ["0", "1"]


def test_a_refusal_has_its_code_and_fields(client, words):
    with pytest.raises(ApiError, match="did you mean 'lr'") as caught:
        client.check(**TINY, dataset=str(words), config={"optimizer": {"l_r": 1}})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code) == (422, "invalid")
    assert error.errors[0]["path"] == "config.optimizer.l_r"


def test_a_job_is_paused_resumed_and_cancelled(client, submit):
    job = submit(config=ENDLESS)
    next(client.follow_metrics(job))
    assert client.pause(job)["status"] == "paused"
    assert client.checkpoints(job)
    with pytest.raises(TimeoutError, match="still paused"):
        client.wait(job, timeout_seconds=0.1)
    assert client.resume(job, config={"log_every": 7})["config"]["log_every"] == 7
    assert client.update(job, name="renamed")["name"] == "renamed"
    assert client.cancel(job)["status"] == "cancelled"
    with pytest.raises(JobFailed, match="was cancelled") as caught:
        client.wait(job)
    assert caught.value.job == client.wait(job, check=False)
    client.delete(job)
    assert not client.jobs(search=job["id"])


def test_lists_go_over_pages(client, park, monkeypatch):
    monkeypatch.setattr("traindock.client.jobs.PAGE", 2)
    ids = [park(tags=["paged"])["id"] for _ in range(5)]
    assert [job["id"] for job in client.jobs(tag="paged", sort="created")] == ids
    assert [job["id"] for job in client.jobs(tag="paged", limit=3)] == ids[:1:-1]


def test_following_a_log_starts_at_its_tail(client, trained):
    for tail in None, 0, 2, 10_000:
        assert "".join(client.follow_log(trained, tail=tail)) == client.log(trained, tail=tail)


def test_streams_and_waits_outlast_a_killed_server(tmp_path, brake):
    config = {"steps": 500, "checkpoint_every": 20, "evaluate_every": 500} | brake.config
    with (
        ThreadPoolExecutor() as pool,
        Server(tmp_path / "home", **PACED, cpu_slots=2, lease_seconds=3) as server,
        Client(server.url, TOKEN, reconnect_seconds=120) as client,
        Client(server.url, TOKEN, reconnect_seconds=0.2) as hasty,
    ):
        job = client.job(server.api.pace(config))
        hasty.me()
        waited = pool.submit(client.wait, job)
        logged = pool.submit(lambda: "".join(client.follow_log(job)))
        streamed = pool.submit(list, client.events(job))
        next(row for row in client.follow_metrics(job) if row["step"] > 30)
        server.stop(signal.SIGKILL)
        with pytest.raises(Unreachable):
            hasty.wait(job)
        brake.release()
        server.start()
        assert len(waited.result()["attempts"]) == 2
        assert logged.result() == client.log(job)
        events = streamed.result()
        assert replay((0, each["type"], each) for each in events) == server.api.curves(job["id"])
    ids = [each["id"] for each in events[:-1]]
    assert ids == sorted(set(ids)) and events[-1]["status"] == "succeeded"
