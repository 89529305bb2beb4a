"""The dashboard's tests drive a real Chromium against a real embedded server."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from app.backend import open_backend
from app.settings import Settings
from tests.dashboard.chromium import chromium
from tests.dashboard.store import Store
from tests.dashboard.visits import Visit
from tests.support.daemons import TOKEN, Server


@pytest.fixture(scope="package")
def browser():
    """One profile and one tab for all tests: a new one costs more than most tests do."""
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="package")
def other_site(tmp_path_factory):
    """The origin of a site of the user's own, and the folder that it serves."""
    handler = partial(
        SimpleHTTPRequestHandler, directory=(folder := tmp_path_factory.mktemp("www"))
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        Thread(target=site.serve_forever).start()
        yield f"http://127.0.0.1:{site.server_port}", folder
        site.shutdown()


@pytest.fixture(scope="package")
def server(browser, words, other_site, tmp_path_factory):
    home = tmp_path_factory.mktemp("dashboard") / "home"
    with Server(home, cpu_slots=2, lease_seconds=5, cors_origins=other_site[0]) as running:
        running.api.call("POST", "/datasets", json={"name": "words", "path": str(words)})
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture(scope="package")
def trained(server):
    """A finished job, which tests only read."""
    config = {"log_every": 1, "evaluate_every": 10, "optimizer": {"lr": 0.002}}
    return server.api.wait(server.api.train("words", config, name="baseline", tags=["first"]))


@pytest.fixture
def store(server, trained):
    with open_backend(Settings(home=server.home)) as backend:
        yield Store(backend, trained["id"])


@pytest.fixture
def park(api):
    """Submits a job that stays queued."""
    return lambda **request: api.train("words", resources={"worker": "absent"}, **request)


@pytest.fixture
def visiting(browser):
    """Starts visits. Any console error or request to another host in them fails the test."""
    visits = []

    def start(server, token=TOKEN):
        visits.append(Visit(browser.pages[0], server.url, token))
        return visits[-1]

    yield start
    for each in visits:
        each.close()


@pytest.fixture
def visit(visiting, server):
    return visiting(server)
