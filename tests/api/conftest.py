"""The API suite runs against a real embedded server, on each database."""

import pytest

from tests.support.daemons import PACED, Server

SETTINGS = PACED | {
    "cpu_slots": 2,
    "cors_origins": "https://lab.example, http://localhost:5173/",
    "max_upload_gb": 0.002,
    "max_unpacked_gb": 0.004,
    "max_archive_files": 500,
}


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def server(request, tmp_path_factory):
    settings = dict(SETTINGS)
    if request.param == "postgresql":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    with Server(tmp_path_factory.mktemp(request.param) / "home", **settings) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture
def api(server):
    yield server.api
    for job in server.api.read("/jobs", status=["queued", "running"])["items"]:
        server.api.post(f"/jobs/{job['id']}/cancel")
        server.api.read(f"/jobs/{job['id']}", wait=60)


@pytest.fixture(scope="package")
def trained(server, words):
    """A finished job, which tests only read."""
    return server.api.wait(server.api.train(words, {"evaluate_every": 10, "keep_checkpoints": 1}))


@pytest.fixture
def park(api, words):
    """Submits a job that stays queued."""
    return lambda **request: api.train(words, resources={"worker": "absent"}, **request)
