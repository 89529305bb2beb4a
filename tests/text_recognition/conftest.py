import pytest

from tests.support.tasks import make_task
from trainers.engine.isolated import run_isolated
from trainers.registry import TRAINERS


@pytest.fixture
def job(tmp_path):
    def run(dataset, config=None, stop_at=None, **fields):
        config = {"steps": 2, "evaluate_every": 2} | (config or {})
        task = make_task(TRAINERS["text_recognition"], dataset, tmp_path, config, **fields)
        return run_isolated(task, stop_at)

    return run
