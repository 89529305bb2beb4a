"""The engine's entry point: run one task, and report how it ended."""

import json
import logging
from typing import Any

import torch

from trainers.config import TrainerConfig
from trainers.engine.checkpoints import TensorFile
from trainers.engine.context import Context, Interrupted, Send, ShouldStop
from trainers.engine.crowding import adapting_to_crowds
from trainers.engine.journal import Journal
from trainers.engine.loop import Loop, Position
from trainers.engine.model import (
    AnyTrainer,
    build_trainer,
    inference,
    read_weights,
    score,
    trainer_class,
)
from trainers.engine.runtime import start_device
from trainers.engine.trainer import Prepared
from trainers.errors import DataError, DiskFull, JobError, is_disk_full
from trainers.protocol import STATE_FILE, Failed, Finished, Outcome, Stopped, Task

log = logging.getLogger(__name__)


def run(task: Task, send: Send, should_stop: ShouldStop) -> None:
    """`send` is called from several threads. Its last report is always an outcome."""
    outcome: Outcome
    try:
        with Context(task, send, should_stop) as context:
            config = context.config
            log.info("%s %s, config: %s", task.kind, task.descriptor.name, json.dumps(task.config))
            context.begin("preparing")
            start_device(task)
            if task.device == "cpu":
                context.enter_context(adapting_to_crowds())
            if task.weights:
                context.weights = read_weights(task.weights, context)
            outcome = {"train": _train, "evaluate": _evaluate, "predict": _predict}[task.kind](
                config, context
            )
    except Interrupted:
        log.info("stopped")
        outcome = Stopped()
    except Exception as error:
        log.exception("the job failed")
        outcome = _explain(error, task)
    send(outcome)


def _prepare(config: TrainerConfig, context: Context, journal: Journal) -> Prepared[Any]:
    try:
        return trainer_class(context.task.descriptor).prepare(config, context)
    finally:
        journal.data_report()


def _train(config: TrainerConfig, context: Context) -> Finished:
    resume = TensorFile.read(context.task.resume / STATE_FILE) if context.task.resume else None
    position = Position(**resume.about["position"]) if resume else Position()
    journal = Journal(context, position.settled_step + 1)
    prepared = _prepare(config, context, journal)
    if resume:
        _refuse_changed_data(resume.about["fingerprint"], prepared.fingerprint)
    if config.patience and "validation" not in prepared.splits:
        raise DataError("patience needs validation data; set validation_share above 0")
    trainer = build_trainer(config, prepared.facts, context)
    trainer.data = prepared.data
    return Loop(trainer, prepared, context, journal, resume).run()


def _refuse_changed_data(before: dict[str, str], now: dict[str, str]) -> None:
    changes = [
        f"{part} (was {before.get(part, 'absent')}, is {now.get(part, 'absent')})"
        for part in before | now
        if before.get(part) != now.get(part)
    ]
    if changes:
        raise JobError(
            "dataset_changed",
            f"the dataset has changed since the checkpoint: {'; '.join(changes)}. "
            "Put it back and resume, or start a new job from this one's weights",
        )


def _trained(config: TrainerConfig, context: Context) -> AnyTrainer:
    assert context.weights
    log.info("device: %s", context.device)
    trainer = build_trainer(config, context.weights.about["facts"], context)
    log.info("loaded the weights of step %s", context.weights.about.get("step", "unknown"))
    return trainer


def _evaluate(config: TrainerConfig, context: Context) -> Finished:
    journal = Journal(context, 0)
    trainer = _trained(config, context)
    prepared = _prepare(config, context, journal)
    trainer.data = prepared.data
    split = config.split or ("test" if "test" in prepared.splits else "validation")
    if split not in prepared.splits:
        raise DataError(f"the dataset has no {split} split; set config.split to one that it has")
    return journal.finished(0, score(trainer, split, context, journal.outputs))


def _predict(config: TrainerConfig, context: Context) -> Finished:
    journal = Journal(context, 0)
    trainer = _trained(config, context)
    try:
        with inference(trainer, context, "predicting"):
            counts = trainer.predict(context, journal.outputs)
    finally:
        journal.data_report()
    return journal.finished(0, {}, counts)


def _explain(error: Exception, task: Task) -> Failed:
    error = DiskFull() if is_disk_full(error) else error
    if isinstance(error, JobError):
        return Failed(error.code, str(error))
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(
        error
    ):
        more = min(2 * task.config["accumulate"], task.config["batch_size"])
        advice = "submit a smaller batch, image or network"
        if more > task.config["accumulate"]:
            effect = " (batch norm then sees smaller batches)" if task.kind == "train" else ""
            advice = f"resume it with config.accumulate {more}{effect}, or {advice}"
        return Failed("out_of_memory", f"the job ran out of memory; {advice}")
    return Failed("trainer_error", f"{type(error).__name__}: {error}")
