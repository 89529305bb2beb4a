"""Services against a real database of each kind, with no server."""

import shutil
from contextlib import closing
from functools import cache

import pytest

from app.backend import open_backend
from app.database import Database
from app.migrate import migrate
from app.schemas.jobs import JobRequest
from app.services.access import SERVERS_OWN
from app.services.submission import submit
from app.settings import Settings


@cache
def template(postgres, folder):
    """A migrated database. Copying it is cheaper than migrating for each test."""
    settings = Settings(home=folder, database_url=postgres and postgres.new_database())
    with closing(Database(settings)) as database:
        migrate(database)
    return database.url.database


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    migrated = template(postgres, tmp_path_factory.getbasetemp())
    if not postgres:
        shutil.copy(migrated, tmp_path)
    return Settings(
        home=tmp_path, database_url=postgres and postgres.new_database(migrated), storage_url=None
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
