"""The reference files, and the weights that they were computed with."""

import json
import math
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

FOLDER = Path(__file__).parents[1] / "reference" / "video_inpainting"
GAINS = {"sc.embedding.weight": 0.05, "upsample.2.conv.weight": 0.5}


def read_json(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


@cache
def read_tensors(name):
    return load_file(FOLDER / f"{name}.safetensors")


@cache
def published_weights(network):
    """A state dict with the keys and shapes of a published file."""
    return {key: _draw(key, shape) for key, shape in read_json(f"{network}.keys").items()}


def _draw(key, shape):
    if key.endswith("valid_ind_rolled"):
        return read_tensors("stages")["gen.valid_ind_rolled"].clone()
    z = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(shape)
    if len(shape) > 1:
        z *= GAINS.get(key, 1 if len(shape) == 2 else 1.3) / math.sqrt(math.prod(shape[1:]))
    elif key.endswith(("weight_u", "weight_v")):
        z /= np.linalg.norm(z)
    else:
        z = 1 + 0.1 * z if key.endswith(".weight") else 0.05 * z
    return torch.from_numpy(z).float()
