"""Recipes of the motion evaluator."""

from typing import Any

_MODERN: dict[str, Any] = {
    "feat_bias": 25,
    "batch_size": 32,
    "optimizer": {"name": "adam", "lr": 1e-3, "clip": 0.5},
    "schedule": {"name": "cosine", "warmup": "2%"},
    "evaluate_every": "10%",
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": _MODERN
    | {"steps": 30_000, "optimizer": _MODERN["optimizer"] | {"lr": 2e-4}, "evaluate_every": "5%"},
    "tiny": _MODERN
    | {
        "steps": 40,
        "batch_size": 8,
        "width": 16,
        "movement_for": "40%",
        "movement_batch_size": 16,
        "log_every": 10,
        "evaluate_every": "50%",
    },
    "small": _MODERN
    | {
        "steps": 1500,
        "batch_size": 16,
        "width": 64,
        "movement_for": "25%",
        "movement_batch_size": 64,
    },
    # 17 of these epochs draw as many windows as 270 with one from each clip.
    "guo": {
        "epochs": 317,
        "batch_size": 8,
        "feat_bias": 25,
        "movement_for": "17 epochs",
        "optimizer": {"name": "adam", "lr": 1e-4, "clip": 0.5},
    },
}
