"""One real server, whose admin token the client has to find by itself."""

import json
import os

import pytest
from typer.testing import CliRunner

from tests.support.daemons import Server
from traindock import Client
from traindock.cli import cli

TINY = {"trainer": "text_recognition", "preset": "tiny"}
ENDLESS = {"steps": 1_000_000, "log_every": 5, "evaluate_every": 1000}


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("client") / "home"
    with Server(home, cpu_slots=2, admin_token="", max_upload_gb=0.02) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="package", autouse=True)
def settings(server):
    """No test can fall back to the default address, or see the developer's own settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("TRAINDOCK_") or name.upper().endswith(("_PROXY", "_COLOR")):
                patch.delenv(name)
        patch.setenv("TRAINDOCK_URL", server.url)
        patch.setenv("TRAINDOCK_HOME", str(server.home))
        yield


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Client() as opened:
        yield opened
        for job in opened.jobs(status=["queued", "running"]):
            opened.cancel(job)


@pytest.fixture(scope="package")
def trained(settings, words):
    """A finished job, which tests only read."""
    config = {"evaluate_every": 10, "log_every": 5}
    with Client() as client:
        return client.wait(client.submit(**TINY, dataset=str(words), config=config, name="base"))


@pytest.fixture
def submit(client, words):
    return lambda **request: client.submit(**TINY | {"dataset": str(words)} | request)


@pytest.fixture
def park(submit):
    """Submits a job that stays queued."""
    return lambda **request: submit(resources={"worker": "absent"}, **request)


@pytest.fixture
def traindock(client):
    """Runs a command. With --json, gives what it printed as a value."""

    def run(*arguments, status=0, input=None):
        ran = CliRunner().invoke(cli, list(map(str, arguments)), input, catch_exceptions=False)
        assert ran.exit_code == status, ran.output
        return json.loads(ran.stdout) if "--json" in arguments else ran

    return run
