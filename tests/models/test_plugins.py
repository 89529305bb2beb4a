"""A user's own trainer is exported and loaded as the built-in ones are."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import traindock
from tests.models.conftest import rows_of
from tests.support.tasks import weights_file
from tests.text_to_motion.conftest import outputs_of, run_here
from trainers.engine.plugins import load_plugin, write_sample

EXAMPLE = Path(__file__).parents[2] / "examples/image_classification.py"
EXPORTING = """
    def export(self):
        from traindock import Export

        pixels = torch.randint(256, (5, 3, 32, 32), dtype=torch.uint8)
        return Export(lambda pixels: {"logits": self(pixels)}, {"pixels": pixels}, self.facts)
"""


def test_a_plugin_loads_from_its_file_and_exports_once_it_says_how(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (plugin := tmp_path / "mine.py").write_text(EXAMPLE.read_text() + EXPORTING)
    (plain,), (mine,) = (load_plugin(str(each)).descriptors.values() for each in (EXAMPLE, plugin))
    assert (plain.exports, mine.exports) == (False, True)
    (data := tmp_path / "data").mkdir()
    write_sample(mine, data, 30)
    weights = weights_file(run_here(mine, data, tmp_path, {"steps": 2, "loader_workers": 0}))

    def job(kind, dataset=None):
        return outputs_of(run_here(mine, dataset, tmp_path, {}, kind=kind, weights=weights))

    assert json.loads(job("export")["model.json"].read_text())["classes"] == [
        "blue",
        "green",
        "red",
    ]
    wanted = rows_of(job("predict", data / "red")["predictions.jsonl"])
    files = [data / "red" / row.pop("file") for row in wanted]
    with pytest.raises(traindock.JobError, match="no trainer 'image_classification'"):
        traindock.load(weights)
    before = random.getstate()
    model = traindock.load(weights, plugin=plugin)
    assert model.predict(files) == wanted
    assert model.predict(np.asarray(Image.open(file)) for file in files) == wanted
    assert random.getstate() == before
