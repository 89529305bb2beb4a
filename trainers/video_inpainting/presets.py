"""Recipes of flow completion and video inpainting."""

from typing import Any

Presets = dict[str, dict[str, Any]]

_PUBLISHED: dict[str, Any] = {
    "steps": 700_000,
    "batch_size": 8,
    "flow": "raft",
    "validation_share": 0,
    "log_every": 100,
    "preview_every": 200,
}
_FILL: dict[str, Any] = {
    "start_from_fill": True,
    "schedule": {"name": "cosine", "warmup": "2%"},
    "evaluate_every": "10%",
}
_DEFAULT = _FILL | {"steps": 100_000, "batch_size": 4}
_SMALL = _FILL | {
    "batch_size": 1,
    "width_factor": 0.25,
    "image_width": 144,
    "image_height": 80,
    "local_frames": 5,
    "max_side": 488,
    "subvideo_length": 30,
    "log_every": 25,
    "evaluate_every": "25%",
    "optimizer": {"lr": 1e-3, "betas": [0.9, 0.99], "clip": 1},
}
_TINY = _SMALL | {
    "steps": 10,
    "batch_size": 2,
    "width_factor": 0.0625,
    "image_width": 48,
    "image_height": 32,
    "local_frames": 2,
    "max_side": 96,
    "log_every": 5,
    "evaluate_every": "50%",
}


def _adam(lr: float) -> dict[str, Any]:
    return {"optimizer": {"name": "adam", "lr": lr, "betas": [0.0, 0.99]}}


def _falling(gamma: float, *milestones: int) -> dict[str, Any]:
    return {"schedule": {"name": "multi_step", "milestones": list(milestones), "gamma": gamma}}


FLOW_PRESETS: Presets = {
    "default": _DEFAULT | _adam(1e-4),
    "tiny": _TINY | {"local_frames": 3},
    "small": _SMALL | {"steps": 300},
    "propainter": _PUBLISHED
    | _adam(5e-5)
    | _falling(0.2, 300_000, 400_000, 500_000, 600_000)
    | {"evaluate_every": 5000},
}
INPAINTING_PRESETS: Presets = {
    "default": _DEFAULT | _adam(1e-4) | {"interpolation": "bilinear"},
    "tiny": _TINY | {"blocks": 2, "reference_frames": 1, "interpolation": "bilinear"},
    "small": _SMALL
    | {
        "steps": 400,
        "blocks": 1,
        "reference_frames": 2,
        "interpolation": "bilinear",
        "discriminator": "none",
    },
    "propainter": _PUBLISHED | _adam(1e-4) | _falling(0.1, 400_000) | {"evaluate_every": 10_000},
}
