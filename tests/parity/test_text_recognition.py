"""Against values from the published toolbox; see tests/reference/README.md."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image
from rapidfuzz.distance import Levenshtein
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

from trainers.text_recognition.codec import AttentionCodec, CtcCodec
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.metrics import edit_distances, score_texts
from trainers.text_recognition.networks import NETWORKS
from trainers.text_recognition.policy import frames_needed
from trainers.text_recognition.preprocessing import Resize, normalise
from trainers.text_recognition.presets import PRESETS

FOLDER = Path(__file__).parents[1] / "reference" / "text_recognition"
TENSORS = load_file(FOLDER / "tensors.safetensors")


def reference(name):
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))


def published(name, case, **changes):
    sizes = dict(zip(("channels", "image_height", "image_width"), case["input"], strict=True))
    return TextRecognitionConfig(
        **PRESETS[f"toolbox_{name}"] | sizes | {"max_length": case["max_len"]} | changes
    )


@pytest.mark.parametrize(("key", "kind"), [("ctc", CtcCodec), ("attn", AttentionCodec)])
@pytest.mark.parametrize("case", reference("codec"))
def test_codec(case, key, kind):
    codec = kind(case["charset"])
    targets = codec.encode(case["labels"])
    assert targets.tolist() == case[f"{key}_ids"]
    assert (targets != 0).sum(1).tolist() == case[f"{key}_lengths"]
    for example in case[f"{key}_decode"]:
        assert codec.texts(torch.tensor([example["path"]])) == [example["text"]]


@pytest.mark.parametrize("case", reference("loss"), ids=lambda case: case["key"])
def test_loss(case):
    logits = TENSORS[f"{case['key']}.logits"].clone().requires_grad_()
    labels, is_ctc = case["labels"], "nll" in case
    codec = (CtcCodec if is_ctc else AttentionCodec)(case["charset"])
    targets = torch.from_numpy(codec.encode(labels))
    losses, weights = codec.losses(logits, targets)
    if is_ctc:
        # The label policy keeps infeasible labels from the loss; the reference counts them as 0.
        feasible = [frames_needed(label) <= logits.shape[1] for label in labels]
        assert feasible == case["feasible"] == losses.isfinite().tolist()
        losses = codec.losses(logits[feasible], targets[feasible])[0]
        nll = losses * (targets[feasible] != 0).sum(1)
        assert_close(nll, torch.tensor(case["nll"])[feasible], atol=1e-4, rtol=0)
    loss = losses.sum() / weights.sum()
    loss.backward()
    assert loss.item() == pytest.approx(case["loss"], abs=1e-4)
    assert_close(logits.grad, TENSORS[f"{case['key']}.grad"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("protocol", ["exact", "alnum"])
@pytest.mark.parametrize("case", reference("metrics"))
def test_metrics(case, protocol):
    scores = score_texts(case["pred"], case["truth"], protocol)
    scores["n"] = scores.pop("samples")
    assert scores == pytest.approx(case[protocol], abs=1e-9)


@pytest.mark.parametrize("case", reference("metrics"))
def test_distances_on_the_host_and_on_the_device(case):
    assert list(map(Levenshtein.distance, case["pred"], case["truth"])) == case["distance"]
    codec = CtcCodec("".join(set("".join(case["pred"] + case["truth"]))))
    spellings = (torch.from_numpy(codec.encode(case[key])) for key in ("pred", "truth"))
    assert edit_distances(*spellings).tolist() == case["distance"]


@pytest.mark.parametrize("mode", ["pad", "stretch"])
@pytest.mark.parametrize("key", [k.split(".")[0] for k in TENSORS if k.endswith(".image")])
def test_preprocessing(key, mode):
    expected = TENSORS[f"{key}.{mode}"]
    pixels = Resize(*expected.shape, mode)(Image.fromarray(TENSORS[f"{key}.image"].numpy()))
    assert_close(normalise(torch.tensor(pixels)[None])[0], expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("case", reference("networks")["counts"])
@torch.no_grad()
def test_sizes(case, name):
    config, expected = published(name, case), case["nets"][name]
    network = NETWORKS[name](config, "".join(map(chr, range(case["n_chars"])))).eval()
    assert sum(p.numel() for p in network.parameters()) == expected["params"]
    assert sum(p.numel() for p in network.backbone.parameters()) == expected["backbone_params"]
    maps = []
    network.backbone.register_forward_hook(
        lambda _, __, output: maps.append(output[-1] if isinstance(output, list) else output)
    )
    targets = torch.zeros(case["batch"], case["decoder_steps"] + 1, dtype=torch.long)
    logits = network(torch.zeros(case["batch"], *case["input"]), targets)
    assert list(maps[0].shape[1:]) == expected["features"]
    assert list(logits.shape) == expected["logits"]
    assert (config.frames(config.image_width) or case["decoder_steps"]) == logits.shape[1]


def fill(network, seed):
    for module in network.modules():
        for name, parameter in module.named_parameters(recurse=False):
            j = torch.arange(parameter.numel()) + parameter.numel() + seed
            u = (((31 * j**2 + 17 * j) % 10007).double() / 5003 - 1).view(parameter.shape)
            is_scale = isinstance(module, nn.BatchNorm2d | nn.LayerNorm) and name == "weight"
            parameter.copy_(
                2 * u / parameter[0].numel() ** 0.5 if parameter.ndim > 1 else 0.1 * u + is_scale
            )


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_forward(name):
    case = reference("networks")["forward"]
    network = NETWORKS[name](published(name, case, **case["satrn"]), case["charset"]).eval()
    fill(network, case["seed"])
    state = network.encode(TENSORS["net.input"])
    logits = network.taught(state, torch.from_numpy(network.codec.encode(case["labels"])))
    assert_close(logits, TENSORS[f"net.{name}"], atol=1e-3, rtol=0)
    if isinstance(network.codec, AttentionCodec):
        path = network.codec.best_path(network.greedy(state))
        assert path[:, : case["greedy_steps"]].tolist() == case["greedy_ids"][name]
