"""Services against a real database of each kind, with no server."""

import pytest

from app.backend import open_backend
from app.schemas.jobs import JobRequest
from app.services.access import SERVERS_OWN
from app.services.submission import submit
from app.settings import Settings


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    return Settings(
        home=tmp_path, database_url=postgres and postgres.new_database(), storage_url=None
    )


@pytest.fixture
def backend(settings):
    with open_backend(settings) as opened:
        yield opened


@pytest.fixture
def new_job(backend, words):
    def make(caller=SERVERS_OWN, **fields):
        request = JobRequest(trainer="text_recognition", dataset=str(words), **fields)
        return submit(backend, request, caller, None).id

    return make
