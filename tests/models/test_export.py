"""Each export is used as its example.py does, and compared with a predict job."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from tests.models.conftest import altered, rows_of
from tests.support.tasks import result_of, weights_file
from tests.support.toys import Classifier, toy, write_sample
from tests.text_to_motion.conftest import run_here
from trainers.engine.checkpoints import TensorFile
from trainers.engine.export import Export
from trainers.text_recognition.codec import EOS
from trainers.text_recognition.config import EXTRA_FRAMES

BIAS = "network.classifier.bias"


@pytest.fixture(scope="module")
def crops(words, tmp_path_factory):
    """Among them a tall one, a transparent one and one of 16 bits."""
    folder = tmp_path_factory.mktemp("crops")
    for file in sorted(words.glob("test/*"))[:4]:
        shutil.copy(file, folder)
    grey = Image.open(file).convert("L")
    grey.rotate(-90, expand=True).save(folder / "tall.png")
    Image.merge("LA", [grey.point(lambda _: 0), grey]).save(folder / "layer.png")
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(folder / "deep.png")
    return folder


def example_of(files):
    assert files.keys() == {"model.onnx", "model.json", "example.py"}
    example = SimpleNamespace(**runpy.run_path(str(files["example.py"])))
    assert example.about == json.loads(files["model.json"].read_bytes())
    assert {each.shape[0] for each in example.session.get_outputs()} == {"batch"}
    assert torch.__path__[0].encode() not in files["model.onnx"].read_bytes()
    return example


@pytest.mark.parametrize(
    "config",
    [
        {"network": "crnn", "resize": "pad", "turn_tall": True},
        {"network": "grcnn", "channels": 3},
        {"network": "fan"},
        {"network": "sar", "image_height": 16},
        {"network": "dan"},
        {"network": "satrn"},
    ],
    ids=lambda config: config["network"],
)
def test_an_exported_recogniser_reads_as_a_predict_job_does(train, job, crops, config, tmp_path):
    trained = train("text_recognition", image_width=64, batch_size=4, max_length=12, **config)
    # After two steps, the bias alone would decide every character.
    bias = TensorFile.read(trained).tensors[BIAS]
    weights = altered(trained, tmp_path / "unbiased", {BIAS: bias / 1000})
    wanted = rows_of(job("predict", weights, crops)["predictions.jsonl"])
    example = example_of(job("export", weights))
    read = example.read([crops / row["file"] for row in wanted])
    assert any(row["text"] for row in wanted)
    assert read == [(row["text"], pytest.approx(row["confidence"], 1e-4, 0)) for row in wanted]

    if config["network"] not in EXTRA_FRAMES:  # Its loop stops once all texts have ended.
        model = onnx.load(Path(example.__file__).with_name("model.onnx"))
        (stored,) = (each for each in model.graph.initializer if each.name.endswith(BIAS))
        stored.raw_data = (100.0 * (torch.arange(len(bias)) == EOS)).numpy().tobytes()
        hasty = onnxruntime.InferenceSession(model.SerializeToString())
        pixels = example.preprocess(Image.new("L", (9, 9)))[None]
        assert hasty.run(["characters"], {"pixels": pixels})[0].tolist() == [[-1]]


def test_an_exported_embedding_is_that_of_a_predict_job(train, job, crops):
    weights, config = train("reid"), {"mirror_average": True}
    wanted = job("predict", weights, crops, **config)
    files = [crops / row["file"] for row in rows_of(wanted["embeddings.jsonl"])]
    features = example_of(job("export", weights, **config)).embed(files)
    np.testing.assert_allclose(features, np.load(wanted["embeddings.npy"]), atol=1e-5)
    plain = np.load(job("predict", weights, crops)["embeddings.npy"])
    assert not np.allclose(features, plain, atol=1e-5)


class Exporting(Classifier):
    def answer(self, points):
        return {"doubled": 2 * points}

    def export(self):
        return Export(self.answer, {"points": torch.rand(3, 8)})


class Drifting(Exporting):
    def answer(self, points):
        return {"doubled": (2.01 if torch.onnx.is_in_onnx_export() else 2) * points}


class Branching(Exporting):
    def answer(self, points):
        return {"doubled": 2 * points if points.sum() > 0 else points}


def test_any_trainer_can_export_but_only_what_onnxruntime_agrees_with(tmp_path):
    write_sample(tmp_path, 60)
    weights = weights_file(run_here(toy("Classifier"), tmp_path, tmp_path, {}))

    def export(trainer):
        descriptor = replace(toy(trainer), trainer=f"{__name__}:{trainer}")
        return run_here(descriptor, None, tmp_path, {}, kind="export", weights=weights)

    assert result_of(export("Exporting")) == {"largest_difference": 0}
    failure = export("Drifting").outcome
    assert failure.code == "export_failed"
    assert "for a batch of 1, doubled differs" in failure.message
    assert "torch cannot convert it" in export("Branching").outcome.message
