"""Recipes of re-identification."""

from typing import Any

_PUBLISHED: dict[str, Any] = {"validation_share": 0, "evaluate_every": "10 epochs"}
_OPEN_REID: dict[str, Any] = _PUBLISHED | {
    "batch_size": 256,
    "last_stride": 2,
    "crop": "zoom",
    "erasing": 0,
    "label_smoothing": 0,
}
_OPEN_REID_SGD: dict[str, Any] = _OPEN_REID | {
    "epochs": 50,
    "trunk_lr_factor": 0.1,
    "optimizer": {"name": "sgd", "lr": 0.1, "nesterov": True, "weight_decay": 5e-4},
    "schedule": {"name": "multi_step", "milestones": ["40 epochs"]},
}
_INCEPTION: dict[str, Any] = {
    "network": "inception",
    "epochs": 70,
    "trunk_lr_factor": 1,
    "schedule": {"name": "multi_step", "milestones": ["60 epochs"]},
}
_SOFTMAX: dict[str, Any] = _OPEN_REID_SGD | {"loss": "softmax", "retrieve_with": "logits"}
_OIM: dict[str, Any] = _OPEN_REID_SGD | {"loss": "oim"}

PRESETS: dict[str, dict[str, Any]] = {
    "default": _PUBLISHED
    | {
        "epochs": 120,
        "batch_size": 64,
        "optimizer": {"name": "adam", "lr": 3.5e-4, "weight_decay": 5e-4},
        "schedule": {
            "name": "multi_step",
            "warmup": "10 epochs",
            "warmup_start": 0.01,
            "milestones": ["40 epochs", "70 epochs"],
        },
    },
    "tiny": {
        "steps": 40,
        "batch_size": 16,
        "network": "inception",
        "width_factor": 0.125,
        "image_height": 48,
        "image_width": 24,
        "padding": 2,
        "dropout": 0.1,
        "optimizer": {"name": "adam", "lr": 3e-3},
        "schedule": {"name": "one_cycle"},
        "log_every": 10,
        "evaluate_every": "50%",
    },
    "small": {
        "steps": 550,
        "batch_size": 32,
        "network": "resnet18",
        "image_height": 160,
        "image_width": 80,
        "padding": 5,
        "pooling": "gem",
        "centre_weight": 0,
        "mirror_average": True,
        "optimizer": {"name": "adam", "lr": 1e-3, "weight_decay": 5e-4},
        "schedule": {"name": "one_cycle", "warmup": "20%"},
        "validation_share": 0,
        "evaluate_every": "50%",
    },
    "open_reid_softmax": _SOFTMAX,
    "open_reid_oim": _OIM,
    "open_reid_triplet": _OPEN_REID
    | {
        "loss": "triplet",
        "epochs": 150,
        "margin": 0.5,
        "optimizer": {"name": "adam", "lr": 2e-4, "weight_decay": 5e-4},
        # From epoch 100 on, the rate falls by a factor of 1000 in 50 epochs.
        "schedule": {
            "name": "multi_step",
            "milestones": [f"{epoch} epochs" for epoch in range(101, 150)],
            "gamma": 0.001 ** (1 / 50),
        },
    },
    "open_reid_inception_softmax": _SOFTMAX | _INCEPTION,
    "open_reid_inception_oim": _OIM | _INCEPTION,
}
