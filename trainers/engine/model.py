"""Building a trainer on its device, and using it outside training."""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trainers.config import Split, TrainerConfig
from trainers.engine.batches import Purpose, seed_torch
from trainers.engine.context import Context
from trainers.engine.runtime import autocast
from trainers.engine.trainer import Facts, Scores, Trainer

log = logging.getLogger(__name__)
AnyTrainer = Trainer[Any, Any]


def trainer_class(context: Context) -> type[AnyTrainer]:
    found: type[AnyTrainer] = pkgutil.resolve_name(context.task.descriptor.trainer)
    return found


def build_trainer(config: TrainerConfig, facts: Facts, context: Context) -> AnyTrainer:
    seed_torch(context.device, config.seed, Purpose.INITIALISE)
    trainer = trainer_class(context)(config, facts).to(context.device)
    for module in trainer.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            module.to(memory_format=torch.channels_last)
    counts = ", ".join(
        f"{name} {count:,}"
        for name, child in trainer.named_children()
        if (count := sum(parameter.numel() for parameter in child.parameters()))
    )
    trainable = sum(p.numel() for p in trainer.parameters() if p.requires_grad)
    log.info("parameters: %s trainable (%s)", f"{trainable:,}", counts)
    return trainer


@contextmanager
def inference(trainer: AnyTrainer, context: Context, phase: str) -> Iterator[None]:
    """Eval mode with the same noise every time, so that scores compare between steps and jobs."""
    config: TrainerConfig = trainer.config
    context.begin(phase)
    seed_torch(context.device, config.seed, Purpose.EVALUATE)
    precision = "fp32" if config.precision == "auto" else config.precision
    trainer.eval()
    try:
        # Compiling again for eval mode and for a last, short batch would cost more than it saves.
        eager = torch.compiler.set_stance("force_eager")
        with eager, torch.no_grad(), autocast(context.device.type, precision):
            yield
    finally:
        trainer.train()


def score(
    trainer: AnyTrainer, split: Split, context: Context, folder: Path | None = None
) -> Scores:
    with inference(trainer, context, "validating" if split == "validation" else "testing"):
        scores = trainer.evaluate(split, context, folder)
    return {f"{split}/{name}": value for name, value in scores.items()}
