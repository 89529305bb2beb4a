import os
import shutil
from pathlib import Path

import pytest

from tests.support.needs import missing
from trainers.text_recognition.sample import write_sample

pytest.register_assert_rewrite("tests.support.daemons")

#: Each of these folders shares one server between its files.
TOGETHER = "api", "client", "dashboard"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Side by side, tests that share a server still run in one process and in their order."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        folder = item.path.parent.name
        group = folder if folder in TOGETHER else f"{folder}/{item.path.name}"
        item.add_marker(pytest.mark.xdist_group(group))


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
