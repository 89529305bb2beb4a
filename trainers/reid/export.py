"""The embedding as an ONNX graph, from pixels to the features that `predict` writes."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from trainers.engine.export import CHECKED_BATCHES, Export
from trainers.reid.config import ReidConfig
from trainers.reid.crops import Resize
from trainers.reid.evaluation import Network


def export(embed: Network, config: ReidConfig) -> Export:
    resize = Resize(*config.image_size)
    # Patches of colour. In fine noise all crops would look alike to the network.
    patches = np.random.default_rng(0).integers(256, size=(max(CHECKED_BATCHES), 8, 4, 3))
    crops = np.stack([resize(Image.fromarray(each)) for each in patches.astype(np.uint8)])
    return Export(
        lambda pixels: {"embedding": embed(pixels)},
        {"pixels": torch.from_numpy(crops)},
        {
            "preprocessing": asdict(resize),
            "mirror_average": config.mirror_average,
            "distance": "cosine" if config.distance == "cosine" else "euclidean",
        },
        Path(__file__).with_name("onnx_example.py"),
    )
