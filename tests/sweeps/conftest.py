"""Sweeps on a real database, with trials whose curves are made up."""

import pytest

from app.backend import open_backend
from app.settings import Settings
from tests.sweeps.lab import Lab

on_both_databases = pytest.mark.parametrize("lab", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def lab(request, tmp_path, words):
    on_postgres = getattr(request, "param", None) == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    with open_backend(Settings(home=tmp_path, database_url=url, storage_url=None)) as backend:
        yield Lab(backend, words)
