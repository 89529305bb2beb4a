"""Which server the client talks to, and what it sends there."""

import json
import os
import socket
import subprocess
import sys

import httpx
import pytest

from tests.client.stand_in import stand_in
from traindock import ApiError, Client, TraindockError, Unreachable
from traindock.local import LocalServer


def test_the_client_loads_nothing_of_the_server():
    code = "import sys; from traindock import Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "traindock.client" in loaded
    assert not loaded & {"app", "workers", "trainers", "torch", "numpy", "pydantic", "typer"}


def test_a_local_server_is_found_with_its_token(server, monkeypatch):
    monkeypatch.delenv("TRAINDOCK_URL")
    with Client() as found:
        assert found.url == server.url
        assert found.me()["role"] == "admin"
    for spelling in f"localhost:{server.port}", f"{server.url}/#code=1":
        with Client(spelling) as named:
            assert named.me()["role"] == "admin"


def test_another_port_never_sees_the_admin_token(monkeypatch):
    """It may be a tunnel."""
    monkeypatch.setenv("TRAINDOCK_ADMIN_TOKEN", "the-admin-token")
    with stand_in() as other:
        for token in None, "theirs":
            with Client(other.url, token) as client:
                client.jobs()
    assert [each["Authorization"] for each in other.seen] == [None, "Bearer theirs"]


@pytest.mark.parametrize(
    "url",
    [
        "http://gpu.example:9000",
        "http://127.0.0.1.example:9000",
        "http://127.0.0.1:9000@gpu.example:9000",
        "http://127.0.0.2:9000",
        "https://127.0.0.1:9000",
        "http://localhost:9001",
    ],
)
def test_no_other_address_counts_as_the_local_server(tmp_path, url):
    assert not LocalServer(tmp_path, httpx.URL("http://127.0.0.1:9000")).answers_at(httpx.URL(url))


def test_whoever_takes_a_stopped_servers_port_gets_no_token(server, tmp_path):
    def note(pid):
        (tmp_path / "server.json").write_text(json.dumps({"url": other.url, "pid": pid}))

    with subprocess.Popen(["true"]) as gone:
        (tmp_path / "admin_token").write_text("secret\n")
    with stand_in() as other, Client(other.url, home=tmp_path) as old:
        note(server.process.pid)
        old.jobs()
        for no_server in gone.pid, os.getpid():
            note(no_server)
            with pytest.raises(Unreachable, match="it has stopped"):
                old.jobs()
        with Client(other.url, home=tmp_path) as new:
            new.jobs()
    assert [each["Authorization"] for each in other.seen] == ["Bearer secret", None]


def test_neither_a_proxy_nor_a_redirect_carries_the_token_off(monkeypatch):
    with stand_in() as third:
        with (
            stand_in(lambda request: request.send(b"", 307, {"Location": third.url})) as moved,
            Client(moved.url, "secret") as client,
            pytest.raises(ApiError, match=f"it points to {third.url}"),
        ):
            client.jobs()
        monkeypatch.setenv("HTTP_PROXY", third.url)
        with Client() as client:
            assert client.me()["role"] == "admin"
    assert not third.seen


def test_an_unreachable_server_gets_one_line(traindock):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        for command in ["jobs"], ["watch", "0123456789ab"], ["datasets"]:
            (line,) = traindock(*command, "--url", url, status=4).output.splitlines()
            assert f"cannot reach the server at {url} (Connection refused)" in line
        traindock("datasets", "--url", url, "delete", "words", "--yes", status=4)
        with Client(url) as client, pytest.raises(Unreachable):
            client.wait("0123456789ab")


def test_a_missing_or_wrong_token_says_what_to_set(traindock, tmp_path):
    assert "set TRAINDOCK_TOKEN" in traindock("jobs", "--home", tmp_path, status=2).stderr
    assert "wrong or revoked" in traindock("jobs", "--token", "td_wrong", status=2).stderr
    assert "copy it again" in traindock("jobs", "--token", "“td_x”", status=2).stderr


@pytest.mark.parametrize("status", [200, 404])
def test_another_kind_of_server_is_named_as_such(status):
    with (
        stand_in(lambda request: request.send(b"<html>", status)) as other,
        Client(other.url) as client,
        pytest.raises(TraindockError, match=other.url),
    ):
        client.jobs()


@pytest.mark.parametrize("url", ["ftp://host", "http://", "http://host:port"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(TraindockError, match="not a server's URL"):
        Client(url)


@pytest.mark.parametrize("name", ["", "..", "../jobs/0123456789ab"])
def test_a_name_cannot_choose_the_route(client, name):
    with pytest.raises(TraindockError, match="cannot be a name"):
        client.delete_dataset(name)


def test_a_submission_whose_answer_is_lost_is_repeated_under_its_key():
    def answer(request):
        if len(request.server.seen) == 1:
            return request.send(b"", 502)
        request.send({"id": "0123456789ab"}, 201)

    with stand_in(answer) as proxy, Client(proxy.url) as client:
        assert client.submit(preset="tiny")["id"] == "0123456789ab"
    first, second = (each["Idempotency-Key"] for each in proxy.seen)
    assert first and first == second
