"""The dashboard's tests drive a real Chromium against a real embedded server."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.dashboard.store import Store
from tests.dashboard.visits import Visit
from tests.support.daemons import TOKEN, Server
from tests.support.needs import missing

UNWANTED_FEATURES = [
    # Pages that each window loads unseen, for two thirds of the cost of opening it.
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton",
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess",
    # From Playwright's own list, which this one replaces.
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades",
    "LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding",
    "PreconnectToSearch",
]
QUIET = [
    f"--disable-features={','.join(UNWANTED_FEATURES)}",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        missing("install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="package")
def server(browser, words, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("dashboard") / "home", cpu_slots=2) as running:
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
    opened = Store(server, trained["id"])
    yield opened
    opened.database.close()


@pytest.fixture
def park(api):
    """Submits a job that stays queued."""
    return lambda **request: api.train("words", resources={"worker": "absent"}, **request)


@pytest.fixture
def visiting(browser):
    """Starts visits. Any console error or request to another host in them fails the test."""
    visits = []

    def start(server, token=TOKEN, **options):
        visits.append(Visit(browser, server.url, token, **options))
        return visits[-1]

    yield start
    for each in visits:
        each.close()


@pytest.fixture
def visit(visiting, server):
    return visiting(server)
