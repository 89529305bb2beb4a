import os
import shutil
from pathlib import Path

import pytest

from tests.support.needs import missing
from trainers.text_recognition.sample import write_sample

pytest.register_assert_rewrite("tests.support.daemons")


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    """A small text recognition dataset. Tests that change it take `own_words`."""
    folder = tmp_path_factory.mktemp("words")
    write_sample(folder, 200)
    return folder


@pytest.fixture
def own_words(words, tmp_path):
    return shutil.copytree(words, tmp_path / "words")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("TRAINDOCK_TEST_DATA"):
        missing("set TRAINDOCK_TEST_DATA to the folder of real datasets; see CONTRIBUTING.md")
    return Path(os.environ["TRAINDOCK_TEST_DATA"])


# Imported on use, so that the engine's tests run on a machine without the server's libraries.
@pytest.fixture(scope="session")
def postgres():
    from tests.support.services import Postgres

    with Postgres() as service:
        yield service


@pytest.fixture(scope="session")
def redis():
    from tests.support.services import Redis

    with Redis() as service:
        yield service


@pytest.fixture(scope="session")
def s3():
    from tests.support.services import S3

    with S3() as service:
        yield service
