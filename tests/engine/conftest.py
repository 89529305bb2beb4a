import pytest

from tests.support.tasks import make_task
from tests.support.toys import toy, write_sample
from trainers.engine.isolated import run_isolated


@pytest.fixture
def toy_task(tmp_path):
    write_sample(tmp_path, 120)

    def make(trainer="Classifier", device="cpu", **config):
        return make_task(toy(trainer), tmp_path, tmp_path, config, device=device)

    return make


@pytest.fixture
def train(toy_task):
    return lambda *args, **config: run_isolated(toy_task(*args, **config))
