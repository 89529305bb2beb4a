"""Seeding the global generators, which code that was not written for the engine draws from."""

import pickle
import random

import numpy as np
import torch

TORCH = "torch's global generator on the CPU"


def seed_python(seed: int) -> None:
    np.random.seed(2**32 - 1 - seed)  # From the same seed, it would repeat torch's stream.
    random.seed(seed)


def seed_all(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    seed_python(seed)


def generator_states() -> dict[str, object]:
    return {
        "Python's global generator (`random`)": random.getstate(),
        "NumPy's global generator (`np.random`)": pickle.dumps(np.random.get_state()),
        TORCH: torch.get_rng_state().numpy().tobytes(),
    }


def follow_torch() -> None:
    """Where the engine has seeded torch, make NumPy and `random` as repeatable."""
    seed_python(int(torch.randint(2**32, ())))
