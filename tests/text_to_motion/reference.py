"""The reference values, and the weights that they were computed with."""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file

FOLDER = Path(__file__).parents[1] / "reference/text_to_motion"
MANIFEST = json.loads((FOLDER / "manifest.json").read_text())


def read(name):
    """A file's tensors and sizes."""
    with safe_open(file := FOLDER / f"{name}.safetensors", "pt") as opened:
        return load_file(file), json.loads(opened.metadata()["config"])


def weight(key, shape):
    z = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(tuple(shape))
    if len(shape) > 1:
        z /= math.sqrt(math.prod(shape[1:]))
    else:
        z = 0.1 * z + key.endswith("weight")
    return torch.tensor(z, dtype=torch.float32)


def clip_weights(sizes):
    """A small text tower under the names that published checkpoints have."""
    width = sizes["width"]
    smaller = {512: width, 3 * 512: 3 * width, 2048: sizes["mlp"]}
    return {
        key: weight(key, [smaller.get(side, side) for side in shape])
        for key, shape in MANIFEST["clip_text_tower"].items()
        if "resblocks" not in key or int(key.split(".")[3]) < sizes["layers"]
    }
