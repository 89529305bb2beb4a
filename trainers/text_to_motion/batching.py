"""Putting motions of different lengths into batches."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from trainers.config import TrainerConfig
from trainers.engine.batches import Batch
from trainers.text_to_motion.features import Scaling
from trainers.text_to_motion.skeletons import MAX_FRAMES

#: Batches have a multiple of this many frames, since each shape needs kernels of its own.
FRAME_GRAIN = 28
SMALLEST_INFERENCE_BATCH = 16


def motion_batch(motions: Sequence[np.ndarray], scaling: Scaling, margin: int = 0) -> Batch:
    """`motion` and `lengths`. At least `margin` frames of padding follow, as far as they fit."""
    lengths = [len(motion) for motion in motions]
    frames = min(MAX_FRAMES, math.ceil((max(lengths) + margin) / FRAME_GRAIN) * FRAME_GRAIN)
    return {
        "motion": torch.from_numpy(scaling.normalise(motions, frames)),
        "lengths": torch.tensor(lengths),
    }


def inference_batch(config: TrainerConfig) -> int:
    return max(config.inference_batch, SMALLEST_INFERENCE_BATCH)


def by_length(lengths: Sequence[int], size: int) -> list[list[int]]:
    """Indices in batches of similar lengths, which need little padding."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    return [order[start : start + size] for start in range(0, len(order), size)]
