import sys
from pathlib import Path

import pytest

from tests.support.tasks import make_task
from trainers.engine.plugins import load_plugin

SAMPLES = Path(__file__).with_name("samples.py")


@pytest.fixture
def task_of(tmp_path):
    """A task of one of the sample trainers."""
    (data := tmp_path / "data").mkdir()
    (data / "classes.txt").write_text("cat dog")

    def make(name="noisy", config=None, dataset=data, **fields):
        descriptor = load_plugin(str(SAMPLES)).descriptors[name]
        return make_task(descriptor, dataset, tmp_path, config, **fields)

    return make


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Loading a plugin adds its folder."""
    monkeypatch.setattr(sys, "path", list(sys.path))
