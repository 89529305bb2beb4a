import gc
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.needs import missing
from trainers.imports import uncollected
from trainers.text_recognition.sample import write_sample

pytest.register_assert_rewrite("tests.support.daemons")

#: Each of these folders shares a server, or trained models, between its files.
TOGETHER = "api", "client", "dashboard", "models", "text_to_motion", "video_inpainting"
#: These start first, so that no core ends up waiting for one of them.
LONGEST = (
    "api",
    "dashboard",
    "tests/test_receipts.py",
    "recovery/test_faults.py",
    "recovery/test_distributed.py",
    "database/test_simulation.py",
    "recovery/test_retries.py",
    "parity/test_video_inpainting.py",
    "recovery/test_team.py",
    "client",
    "models",
    "tests/test_serve.py",
    "tests/test_schema.py",
    "video_inpainting",
    "reid/test_jobs.py",
    "engine/test_ranks.py",
    "text_to_motion",
    "tests/test_families.py",
    "text_recognition/test_jobs.py",
    "engine/test_contract.py",
    "plugins/test_server.py",
    "tests/test_integration.py",
    "tests/test_compose.py",
    "sweeps/test_search.py",
    "sweeps/test_steering.py",
)

# A shell starts background commands with Ctrl-C ignored, which the tests' own would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Huge pages spare the hundreds of processes that the tests start most of their page faults.
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
if "PYTEST_XDIST_WORKER" in os.environ:
    # Other tests want the cores, so no thread may spin while it waits. Jobs set their own count.
    os.environ |= {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since tests also wait for leases and outages to pass."""
    return os.cpu_count() + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.set_threshold(10_000)  # At the default, an eighth of an ONNX export goes to collecting.
    with uncollected():
        return (yield)


def group_of(item):
    folder = item.path.parent.name
    return folder if folder in TOGETHER else f"{folder}/{item.path.name}"


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Side by side, tests that share a server still run in one process and in their order."""
    if not hasattr(config, "workerinput"):
        return (yield)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    yield
    places = {group: at for at, group in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(group_of(item), len(places)))


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    """A small text recognition dataset. Tests that change it take `own_words`."""
    folder = tmp_path_factory.mktemp("words")
    write_sample(folder, 200)
    return folder


@pytest.fixture
def own_words(words, tmp_path):
    return shutil.copytree(words, tmp_path / "words")


class Brake:
    """Keeps paced jobs from reaching their end, until it is released."""

    def __init__(self, file):
        file.touch()
        self.config, self.release = {"brake": str(file)}, file.unlink


@pytest.fixture
def brake(tmp_path):
    return Brake(tmp_path / "brake")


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
