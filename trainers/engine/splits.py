"""Validation data for a dataset that brings none."""

import math

import numpy as np

from trainers.config import TrainerConfig


def hold_out(
    items: int, config: TrainerConfig, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The indices to train on and to validate on, each in order. Training keeps at least one."""
    held = min(items - 1, math.ceil(round(items * config.validation_share, 6)), most or items)
    order = np.random.default_rng(config.split_seed).permutation(items)
    return np.sort(order[held:]), np.sort(order[:held])
