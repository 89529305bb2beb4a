"""Recipes of text-to-motion diffusion."""

from typing import Any

_MODERN: dict[str, Any] = {
    "convolution": 25,
    "ema": 0.999,
    "optimizer": {"name": "adam", "lr": 2e-4, "clip": 0.5},
    "schedule": {"name": "cosine", "warmup": "2%"},
    "evaluate_every": "5%",
}
#: All that published weights depend on, but for the settings in their opt.txt.
PUBLISHED_MODEL: dict[str, Any] = {
    "prediction": "noise",
    "convolution": 0,
    "feat_bias": 25,
    "caption_dropout": 0,
    "sampler": "ddpm",
}
_MOTIONDIFFUSE: dict[str, Any] = PUBLISHED_MODEL | {
    "optimizer": {"name": "adam", "lr": 2e-4, "clip": 0.5}
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": _MODERN | {"steps": 100_000, "batch_size": 128},
    "tiny": _MODERN
    | {
        "steps": 40,
        "batch_size": 8,
        "text_encoder": None,
        "width": 32,
        "ff_width": 32,
        "layers": 1,
        "heads": 2,
        "text_width": 16,
        "text_ff_width": 16,
        "text_layers": 1,
        "text_heads": 2,
        "dropout": 0.1,
        "caption_dropout": 0.1,
        "optimizer": _MODERN["optimizer"] | {"lr": 3e-3},
        "sampling_steps": 4,
        "replications": 2,
        "multimodality_captions": 2,
        "log_every": 10,
        "evaluate_every": "50%",
        "preview_every": "100%",
    },
    "small": _MODERN
    | {
        "steps": 4000,
        "batch_size": 8,
        "text_encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "feat_bias": 4,
        "width": 128,
        "ff_width": 256,
        "layers": 2,
        "heads": 4,
        "text_width": 64,
        "text_ff_width": 128,
        "text_layers": 1,
        "optimizer": _MODERN["optimizer"] | {"lr": 3e-3},
        "sampling_steps": 10,
        "replications": 5,
        "multimodality_captions": 4,
        "evaluate_every": "25%",
        "preview_every": "50%",
    },
    "motiondiffuse": _MOTIONDIFFUSE
    | {"epochs": 50, "batch_size": 32, "preview_every": "5 epochs", "checkpoint_every": "5 epochs"},
    # Upstream's 50 epochs each go through KIT-ML 25 times.
    "motiondiffuse_kit": _MOTIONDIFFUSE
    | {
        "epochs": 1250,
        "batch_size": 128,
        "evaluate_every": "25 epochs",
        "preview_every": "125 epochs",
        "checkpoint_every": "125 epochs",
    },
}
