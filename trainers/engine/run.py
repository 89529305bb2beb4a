"""The engine's entry point: run one task, and report how it ended."""

import json
import logging
import time
from typing import Any

import torch

from trainers.config import TrainerConfig
from trainers.engine import own_code, ranks
from trainers.engine.checkpoints import TensorFile
from trainers.engine.context import Context, Send, ShouldStop
from trainers.engine.crowding import adapting_to_crowds
from trainers.engine.export import write_export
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
from trainers.engine.plugins import plug_in
from trainers.engine.runtime import start_device
from trainers.engine.trainer import Prepared
from trainers.errors import (
    BrokenPlugin,
    DataError,
    DiskFull,
    Interrupted,
    JobError,
    RankLost,
    is_disk_full,
)
from trainers.protocol import STATE_FILE, Died, Failed, Finished, Outcome, Stopped, Task

log = logging.getLogger(__name__)

#: Lets the rank that is gone be reported first, by a worker that knows why.
CAUSE_SECONDS = 2


def run(task: Task, send: Send, should_stop: ShouldStop) -> None:
    """`send` is called from several threads. Its last report is always an outcome."""
    outcome: Outcome
    try:
        with Context(task, send, should_stop) as context:
            log.info("%s %s, config: %s", task.kind, task.descriptor.name, json.dumps(task.config))
            context.begin("preparing")
            plug_in(context)
            config = context.config
            start_device(task)
            if task.device == "cpu":
                context.enter_context(adapting_to_crowds())
            context.join_ranks()
            with ranks.together():
                context.weights = read_weights(task.weights, context) if task.weights else None
            kinds = {"train": _train, "evaluate": _evaluate, "predict": _predict, "export": _export}
            outcome = kinds[task.kind](config, context)
    except Interrupted:
        log.info("stopped")
        outcome = Stopped()
    except RankLost as error:
        log.warning("lost another rank: %s", error)
        time.sleep(CAUSE_SECONDS)
        outcome = Died(f"the job's processes lost contact: {str(error).splitlines()[0][:300]}")
    except BrokenPlugin as error:
        log.exception("the plugin cannot be loaded")
        outcome = Died(f"the plugin cannot be loaded: {error}")
    except Exception as error:
        log.exception("the job failed")
        outcome = _explain(error, task)
    send(outcome)


def _prepare(config: TrainerConfig, context: Context, journal: Journal) -> Prepared[Any]:
    try:
        with ranks.together():
            prepared = trainer_class(context.task.descriptor).prepare(config, context)
    finally:
        journal.data_report()
    for fingerprint in ranks.collect(prepared.fingerprint):
        if changes := _differences(fingerprint, prepared.fingerprint, "{} on one, {} on another"):
            raise DataError(f"the job's machines see different data: {changes}")
    return prepared


def _train(config: TrainerConfig, context: Context) -> Finished:
    resume = TensorFile.read(context.task.resume / STATE_FILE) if context.task.resume else None
    position = Position(**resume.about["position"]) if resume else Position()
    journal = Journal(context, position.settled_step + 1)
    prepared = _prepare(config, context, journal)
    if resume:
        _refuse_changed_data(resume.about["fingerprint"], prepared.fingerprint)
    if config.patience and "validation" not in prepared.splits:
        raise DataError("patience needs validation data; set validation_share above 0")
    with ranks.together():
        trainer = build_trainer(config, prepared.facts, context)
    trainer.data = prepared.data
    return Loop(trainer, prepared, context, journal, resume).run()


def _differences(one: dict[str, str], other: dict[str, str], wording: str) -> str:
    return "; ".join(
        f"{part} ({wording.format(one.get(part, 'absent'), other.get(part, 'absent'))})"
        for part in one | other
        if one.get(part) != other.get(part)
    )


def _refuse_changed_data(before: dict[str, str], now: dict[str, str]) -> None:
    if changes := _differences(before, now, "was {}, is {}"):
        raise JobError(
            "dataset_changed",
            f"the dataset has changed since the checkpoint: {changes}. "
            "Put it back and resume, or start a new job from this one's weights",
        )


def _trained(config: TrainerConfig, context: Context) -> AnyTrainer:
    assert context.weights
    log.info("device: %s", context.device)
    with ranks.together():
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
    with ranks.together():
        scores = score(trainer, split, context, journal.outputs)
    return journal.finished(0, scores)


def _predict(config: TrainerConfig, context: Context) -> Finished:
    journal = Journal(context, 0)
    trainer = _trained(config, context)
    try:
        with inference(trainer, context, "predicting"):
            counts = trainer.predict(context, journal.outputs)
    finally:
        journal.data_report()
    return journal.finished(0, {}, counts)


def _export(config: TrainerConfig, context: Context) -> Finished:
    journal = Journal(context, 0)
    trainer = _trained(config, context).cpu().eval()
    context.begin("exporting")
    with torch.no_grad():
        difference = write_export(trainer, trainer.export(), context, journal.outputs)
    return journal.finished(0, {}, {"largest_difference": difference})


def _explain(error: Exception, task: Task) -> Failed:
    error = DiskFull() if is_disk_full(error) else error
    if isinstance(error, JobError):
        return Failed(error.code, str(error))
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(
        error
    ):
        more = min(2 * task.config["accumulate"], task.config["batch_size"] // ranks.count())
        advice = "submit a smaller batch, image or network"
        if more > task.config["accumulate"]:
            effect = " (batch norm and triplet mining then see smaller batches)"
            effect *= task.kind == "train"
            advice = f"resume it with config.accumulate {more}{effect}, or {advice}"
        return Failed("out_of_memory", f"the job ran out of memory; {advice}")
    return Failed("trainer_error", own_code.explain(error))
