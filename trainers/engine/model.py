"""Building a trainer on its device, and using it outside training."""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from trainers.config import Split, TrainerConfig, overlay
from trainers.descriptor import Descriptor
from trainers.engine import ranks
from trainers.engine.batches import Purpose, seed_torch
from trainers.engine.checkpoints import TensorFile, Weights, by_optimizer
from trainers.engine.context import Context
from trainers.engine.layout import use_channels_last
from trainers.engine.runtime import autocast
from trainers.engine.seeding import seed_python
from trainers.engine.trainer import Facts, Scores, Trainer
from trainers.protocol import STATE_FILE
from trainers.registry import TRAINERS
from trainers.tensor_files import read_about

log = logging.getLogger(__name__)
AnyTrainer = Trainer[Any, Any]


def trainer_class(descriptor: Descriptor) -> type[AnyTrainer]:
    found: type[AnyTrainer] = pkgutil.resolve_name(descriptor.trainer)
    return found


def read_weights(path: Path, context: Context) -> Weights:
    """The job's `weights`, imported if they are published files."""
    config = context.config
    if read_about(path) is None:
        return trainer_class(context.task.descriptor).import_weights(config, path, context)
    weights, state = Weights.read(path), path.with_name(STATE_FILE)
    if config.warm_optimizers and state.exists():
        return replace(weights, optimizers=by_optimizer(TensorFile.read(state).tensors))
    return weights


def read_reference(context: Context, key: str) -> Weights | None:
    """Another trainer's weights that the config names. Their `about` holds their config."""
    path = context.referenced(key)
    if path is None or read_about(path):
        return Weights.read(path) if path else None
    descriptor = TRAINERS[str(context.config.references(context.task.kind, {})[key].trainer)]
    implied = descriptor.recognise(path) if descriptor.recognise else None
    config = descriptor.config.model_validate(overlay(descriptor.presets["default"], implied or {}))
    weights = trainer_class(descriptor).import_weights(config, path, context)
    return replace(weights, about={"config": config.model_dump(mode="json"), **weights.about})


def build_trainer(config: TrainerConfig, facts: Facts, context: Context) -> AnyTrainer:
    """With the job's `weights` and pretrained parts loaded."""
    seed_torch(context.device, config.seed, Purpose.INITIALISE)
    seed_python(config.seed)
    descriptor = context.task.descriptor
    trainer = trainer_class(descriptor)(config, facts)
    if context.weights and context.task.kind != "train":
        trainer.restore(context.weights.tensors)
    elif context.weights and not context.task.resume:
        for note in trainer.load_weights(context.weights):
            context.notice(note)
        log.info("loaded the starting weights")
    trainer.load_pretrained(context)
    trainer.to(context.device)
    if descriptor.channels_last:
        use_channels_last(trainer)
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
    """Call it `together`. Every rank gets the first one's scores, and so decides alike."""
    context.sharing = True
    try:
        with inference(trainer, context, "validating" if split == "validation" else "testing"):
            scores = trainer.evaluate(split, context, None if ranks.rank() else folder)
    finally:
        context.sharing = False
    return {f"{split}/{name}": value for name, value in ranks.collect(scores)[0].items()}
