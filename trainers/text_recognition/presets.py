"""Recipes of text recognition."""

from typing import Any

_MODERN: dict[str, Any] = {
    "resize": "stretch",
    "dropout": 0.1,
    "jitter": 1,
    "optimizer": {"name": "adamw", "lr": 1e-3, "weight_decay": 0.05, "clip": 5},
    "schedule": {"name": "one_cycle", "warmup": "15%"},
    "evaluate_every": "10%",
}
_TOOLBOX: dict[str, Any] = {
    "steps": 800_000,
    "batch_size": 128,
    "batch_norm": False,
    "shortcut": False,
    "image_width": 256,
    "optimizer": {"name": "adam", "lr": 1e-3, "clip": 5},
    "log_every": 10,
    "evaluate_every": 2000,
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": _MODERN
    | {"steps": 20_000, "batch_size": 128, "jitter": 1.5, "distort": 0.5, "evaluate_every": "5%"},
    "tiny": _MODERN
    | {
        "steps": 40,
        "batch_size": 16,
        "width_factor": 0.0625,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "heads": 2,
        "log_every": 10,
        "evaluate_every": "50%",
    },
    "small": _MODERN
    | {
        "steps": 2000,
        "batch_size": 32,
        "width_factor": 0.25,
        "encoder_layers": 2,
        "decoder_layers": 1,
        "heads": 2,
        "optimizer": _MODERN["optimizer"] | {"lr": 3e-3},
    },
    "toolbox_crnn": _TOOLBOX | {"network": "crnn"},
    "toolbox_grcnn": _TOOLBOX | {"network": "grcnn", "image_width": 384, "evaluate_every": 200},
    "toolbox_fan": _TOOLBOX | {"network": "fan", "image_width": 384},
    "toolbox_sar": _TOOLBOX | {"network": "sar", "image_width": 384, "distort": 0.5},
    "toolbox_dan": _TOOLBOX | {"network": "dan", "batch_size": 64, "dropout": 0.3},
    "toolbox_satrn": _TOOLBOX | {"network": "satrn", "batch_size": 32, "dropout": 0.1},
}
