"""Against values from the published toolbox; see tests/reference/README.md."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

from trainers.text_recognition.codec import CtcCodec, frames_needed
from trainers.text_recognition.config import PRESETS, TextRecognitionConfig
from trainers.text_recognition.losses import ctc_losses
from trainers.text_recognition.metrics import score_texts
from trainers.text_recognition.networks import Crnn
from trainers.text_recognition.preprocessing import Resize, normalise

FOLDER = Path(__file__).parents[1] / "reference" / "text_recognition"
TENSORS = load_file(FOLDER / "tensors.safetensors")


def reference(name):
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))


def published_crnn(channels, characters):
    config = TextRecognitionConfig(**PRESETS["toolbox_crnn"], channels=channels)
    return Crnn(config, characters + 1).eval()


@pytest.mark.parametrize("case", reference("codec"))
def test_ctc_codec(case):
    codec = CtcCodec(case["charset"])
    assert codec.encode(case["labels"]).tolist() == case["ctc_ids"]
    for example in case["ctc_decode"]:
        logits = nn.functional.one_hot(torch.tensor([example["path"]]), codec.classes)
        assert codec.decode(logits)[0] == [example["text"]]


def test_confidence_is_the_product_over_the_first_frames_of_characters():
    frames = torch.tensor([[0.1, 0.9], [0.3, 0.7], [0.6, 0.4], [0.2, 0.8]])
    silent = torch.tensor([[0.9, 0.1]] * 4)
    texts, confidences = CtcCodec("a").decode(torch.stack([frames, silent]).log())
    assert texts == ["aa", ""]
    assert confidences == pytest.approx([0.9 * 0.8, 0.9**4])


@pytest.mark.parametrize("case", [case for case in reference("loss") if "nll" in case])
def test_ctc_loss(case):
    logits = TENSORS[f"{case['key']}.logits"].clone().requires_grad_()
    feasible = [frames_needed(label) <= logits.shape[1] for label in case["labels"]]
    assert feasible == case["feasible"]
    targets = torch.from_numpy(CtcCodec(case["charset"]).encode(case["labels"]))
    loss = ctc_losses(logits[feasible], targets[feasible]).sum() / len(feasible)
    loss.backward()
    assert loss.item() == pytest.approx(case["loss"], abs=1e-4)
    assert_close(logits.grad, TENSORS[f"{case['key']}.grad"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("protocol", ["exact", "alnum"])
@pytest.mark.parametrize("case", reference("metrics"))
def test_metrics(case, protocol):
    scores = score_texts(case["pred"], case["truth"], protocol)
    scores["n"] = scores.pop("samples")
    assert scores == pytest.approx(case[protocol], abs=1e-9)


@pytest.mark.parametrize("mode", ["pad", "stretch"])
@pytest.mark.parametrize("key", [k.split(".")[0] for k in TENSORS if k.endswith(".image")])
def test_preprocessing(key, mode):
    expected = TENSORS[f"{key}.{mode}"]
    pixels = Resize(*expected.shape, mode)(Image.fromarray(TENSORS[f"{key}.image"].numpy()))
    assert_close(normalise(torch.tensor(pixels)[None])[0], expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("case", reference("networks")["counts"])
def test_crnn_sizes(case):
    network, expected = published_crnn(case["input"][0], case["n_chars"]), case["nets"]["crnn"]
    assert sum(p.numel() for p in network.parameters()) == expected["params"]
    assert sum(p.numel() for p in network.backbone.parameters()) == expected["backbone_params"]
    assert list(network(torch.zeros(1, *case["input"])).shape) == expected["logits"]
    assert Crnn.frames(case["input"][2]) == expected["logits"][1]


def test_crnn_forward():
    case = reference("networks")["forward"]
    network = published_crnn(case["input"][0], len(case["charset"]))
    for module in network.modules():
        for name, parameter in module.named_parameters(recurse=False):
            j = np.arange(parameter.numel()) + parameter.numel() + case["seed"]
            u = torch.tensor((31 * j**2 + 17 * j) % 10007 / 5003 - 1).view(parameter.shape)
            if parameter.ndim > 1:
                parameter.data.copy_(2 * u / parameter[0].numel() ** 0.5)
            else:
                parameter.data.copy_(
                    0.1 * u + (isinstance(module, nn.BatchNorm2d) and name == "weight")
                )
    assert_close(network(TENSORS["net.input"]), TENSORS["net.crnn"], atol=1e-3, rtol=0)
