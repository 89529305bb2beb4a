"""The training loop. A step's order is update, log, validate, snapshot, stop."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor

from trainers.config import TrainerConfig
from trainers.engine import ranks
from trainers.engine.batches import Plan
from trainers.engine.checkpoints import Saver, TensorFile, snapshot
from trainers.engine.compiling import compile_networks
from trainers.engine.context import Context
from trainers.engine.gauges import Gauges
from trainers.engine.journal import Journal, describe, numbers
from trainers.engine.model import AnyTrainer, inference, score
from trainers.engine.replicas import Replica
from trainers.engine.runtime import choose_runtime, continue_runtime
from trainers.engine.speed import Speedometer
from trainers.engine.stepper import Stepper
from trainers.engine.trainer import Prepared, Scores
from trainers.errors import Interrupted
from trainers.protocol import WEIGHTS_FILE, Finished, Saved

log = logging.getLogger(__name__)


@dataclass
class Position:
    """The loop's own part of a checkpoint."""

    step: int = 0
    elapsed_seconds: float = 0.0
    best_step: int | None = None
    best_scores: Scores = field(default_factory=dict)
    validations_since_best: int = 0
    #: Set while this step's validation is still owed, to the values that the step logged.
    unsettled: dict[str, float] | None = None

    @property
    def settled_step(self) -> int:
        return self.step if self.unsettled is None else self.step - 1


class Loop:
    def __init__(
        self,
        trainer: AnyTrainer,
        prepared: Prepared[Any],
        context: Context,
        journal: Journal,
        resume: TensorFile | None,
    ) -> None:
        self.trainer, self.prepared = trainer, prepared
        self.context, self.journal = context, journal
        self.config: TrainerConfig = trainer.config
        self.plan = Plan(trainer.plan, self.config.seed)
        self.timeline = self.config.timeline(self.plan.steps_per_epoch)
        self.runtime = choose_runtime(context.task, trainer, self.timeline)
        if resume:
            self.runtime = continue_runtime(self.runtime, resume.about["runtime"], context.notice)
        torch.set_num_threads(self.runtime.threads)
        log.info("device: %s", self.runtime)
        self.replica = Replica(trainer)
        self.replica.start_equal()
        self.stepper = Stepper(trainer, self.runtime, self.timeline, context)
        self.saver = Saver(self._report_saved)
        context.callback(self.saver.close)
        self.position = Position()
        self.best_tensors: dict[str, Tensor] | None = None
        if resume:
            self._restore(resume)
        elif context.weights:
            self.stepper.warm_up(context.weights)
        if self.runtime.compile:
            compile_networks(trainer.compilable(), trainer.graphable, context)

        every = self.config.evaluate_every
        self.log_steps = self.timeline.steps(self.config.log_every)
        self.validate_steps = self.timeline.steps(every)
        self.preview_steps = self.timeline.steps(self.config.preview_every or every)
        self.checkpoint_steps = self.timeline.steps(self.config.checkpoint_every or every)
        self.speed, self.gauges = Speedometer(), Gauges(context.device)
        self.saved_step, self.saved_at = self.position.step, time.monotonic()
        self.began = self.saved_at - self.position.elapsed_seconds

    def _restore(self, state: TensorFile) -> None:
        task = self.context.task
        assert task.resume
        self.trainer.restore(TensorFile.read(task.resume / WEIGHTS_FILE).tensors)
        self.stepper.restore(state.about["stepper"], state.tensors)
        self.replica.restore(state.tensors)
        self.position = Position(**state.about["position"])
        if self.timeline.total_steps > state.about["total_steps"]:
            # A job that was given more time gets its patience back too.
            self.position.validations_since_best = 0
        if task.best:
            self.best_tensors = TensorFile.read(task.best).tensors
        else:
            self.position.best_step, self.position.best_scores = None, {}
            self.position.validations_since_best = 0
        log.info("loaded the checkpoint of step %d", self.position.step)

    def run(self) -> Finished:
        position, total = self.position, self.timeline.total_steps
        log.info("training for %d steps, %d an epoch", total, self.timeline.steps_per_epoch)
        self.trainer.train()
        self._publish_progress()
        if position.unsettled is not None:
            self._settle(position.unsettled)
        batches = self.stepper.batches(self.plan, range(position.step + 1, total + 1))
        while not self._is_over():
            asked = time.perf_counter()
            parts = next(batches)
            waited = time.perf_counter() - asked
            position.step += 1
            self.stepper.step(position.step, parts)
            self.speed.count(sum(sum(samples) for samples, _ in parts), waited)
            self._settle(self._close_window() if self._is_due(self.log_steps) else {})
        self._wait_for_saver()
        return self._finish()

    def _is_over(self) -> bool:
        patience = self.config.patience or math.inf
        position = self.position
        return (
            position.step >= self.timeline.total_steps
            or position.validations_since_best >= patience
        )

    def _is_due(self, interval: int) -> bool:
        step = self.position.step
        return step % interval == 0 or step >= self.timeline.total_steps

    def _close_window(self) -> dict[str, float]:
        step = self.position.step
        means = self.stepper.window.close(step) | self.stepper.rates()
        speed = self.speed.close()
        log.info(
            "step %d/%d  epoch %.2f  elapsed %s  %s  step %.1f ms  data %.1f ms",
            step,
            self.timeline.total_steps,
            step / self.timeline.steps_per_epoch,
            timedelta(seconds=round(time.monotonic() - self.began)),
            describe({name.removeprefix("train/"): value for name, value in means.items()}),
            speed["speed/step_seconds"] * 1000,
            speed["speed/data_wait_seconds"] * 1000,
        )
        rate = speed["speed/samples_per_second"]
        self.context.progress = replace(self.context.progress, samples_per_second=rate)
        return means | speed | self.gauges.values()

    def _settle(self, logged: dict[str, float]) -> None:
        """All that follows a step's update."""
        position, step = self.position, self.position.step
        if logged:
            self.journal.metrics(step, logged)
        owed, position.unsettled = position.unsettled is not None, None
        validating = "validation" in self.prepared.splits and self._is_due(self.validate_steps)
        previewing = self._is_due(self.preview_steps)
        if validating or previewing:
            try:
                self._look(validating, previewing)
            except Interrupted:
                position.unsettled = logged
                self._save_and_stop()
        if self.context.progress_is_due():
            self._publish_progress()
            self.saver.check()
        overdue, stopping = ranks.anyone(
            not ranks.rank() and time.monotonic() - self.saved_at >= self.config.checkpoint_seconds,
            self.context.stop_requested(step),
        )
        if (
            owed
            or overdue
            or position.best_step == step
            or self._is_due(self.checkpoint_steps)
            or self._is_over()
        ):
            self._save()
        if stopping:
            self._save_and_stop()

    def _look(self, validating: bool, previewing: bool) -> None:
        """Validate and preview. The position changes only after the last chance to be stopped."""
        step = self.position.step
        self.stepper.window.totals(step)
        with self.speed.stopped(), self._as_saved():
            self._publish_progress()
            scores = score(self.trainer, "validation", self.context) if validating else {}
            if previewing:
                with inference(self.trainer, self.context, "previewing"):
                    previews = {} if ranks.rank() else self.trainer.preview(self.context)
                    self.journal.previews(step, previews)
        if validating:
            self._judge(scores)
        self._publish_progress()

    @contextmanager
    def _as_saved(self) -> Iterator[None]:
        """The model as its weights file would hold it, on every rank."""
        with self.stepper.average.applied(), self.replica.first_ranks_buffers(), ranks.together():
            yield

    def _judge(self, scores: Scores) -> None:
        position = self.position
        better = position.best_step is None or self._rank(scores) > self._rank(position.best_scores)
        if better:
            position.best_step, position.best_scores = position.step, scores
        position.validations_since_best = 0 if better else position.validations_since_best + 1
        self.journal.metrics(position.step, numbers(scores))
        log.info("step %d  %s%s", position.step, describe(scores), "  (best)" if better else "")

    def _rank(self, scores: Scores) -> list[float]:
        ranks = []
        for name, goal in self.context.task.descriptor.best.items():
            value = float(scores[f"validation/{name}"])
            ranks.append(-math.inf if math.isnan(value) else value if goal == "max" else -value)
        return ranks

    def _publish_progress(self) -> None:
        step, timeline = self.position.step, self.timeline
        self.context.publish(
            replace(
                self.context.progress,
                phase="training",
                phase_done=None,
                step=step,
                total_steps=timeline.total_steps,
                steps_per_epoch=timeline.steps_per_epoch,
                epoch=step / timeline.steps_per_epoch,
                eta_seconds=self.speed.eta_seconds(timeline.total_steps - step),
            )
        )

    def _save(self) -> None:
        position, step = self.position, self.position.step
        self.saved_step, self.saved_at = step, time.monotonic()
        position.elapsed_seconds = self.saved_at - self.began
        state = {
            "position": asdict(position),
            "total_steps": self.timeline.total_steps,
            "runtime": asdict(self.runtime),
            "fingerprint": self.prepared.fingerprint,
            "stepper": self.stepper.state(step),
        }
        model = {
            "trainer": self.context.task.descriptor.name,
            "plugin_version": self.context.task.descriptor.version,
            "config": self.config.model_dump(mode="json"),
            "facts": self.trainer.facts,
            "fingerprint": self.prepared.fingerprint,
            "step": step,
        }
        buffers = self.replica.saved_tensors()
        if ranks.rank() and position.best_step != step:
            return
        with self.stepper.average.applied():
            weights = TensorFile(snapshot(self.trainer.saved_tensors()), model)
            rest = TensorFile(snapshot(self.stepper.saved_tensors()) | buffers, state)
        if position.best_step == step:
            self.best_tensors = weights.tensors
        saved = Saved(
            step=step,
            settled_step=position.settled_step,
            folder=self.context.task.folder / "checkpoints" / str(step),
            checksums={},
            periodic=step % self.checkpoint_steps == 0,
            best_step=position.best_step,
            best_scores=position.best_scores,
        )
        if not ranks.rank():
            self._wait_for_saver()
            self.saver.save(saved, weights, rest)

    def _wait_for_saver(self) -> None:
        if self.saver.is_busy:
            self.context.begin("saving")
            self.saver.wait()
            self._publish_progress()
        self.saver.check()

    def _report_saved(self, saved: Saved) -> None:
        log.info("saved the checkpoint of step %d", saved.step)
        self.context.send(saved)

    def _save_and_stop(self) -> None:
        if self.saved_step != self.position.step:
            self._save()
        self._wait_for_saver()
        self._publish_progress()
        raise Interrupted

    def _finish(self) -> Finished:
        position = self.position
        if position.step < self.timeline.total_steps:
            self.context.notice(
                f"stopped early at step {position.step}: no better than step {position.best_step} "
                f"in {position.validations_since_best} validations"
            )
        self._publish_progress()
        if not self.replica.all_equal():
            self.context.notice("the ranks' weights have drifted apart; the first one's are kept")
        elif ranks.count() > 1:
            log.info("all %d ranks hold the same weights", ranks.count())
        scores: Scores = {}
        if "test" in self.prepared.splits:
            self.stepper.average.swap()
            if self.best_tensors:
                self.trainer.restore(self.best_tensors)
            with self.replica.first_ranks_buffers(), ranks.together():
                scores = score(self.trainer, "test", self.context, self.journal.outputs)
        chosen = {**position.best_scores, "best_step": position.best_step or position.step}
        return self.journal.finished(position.step, scores, chosen)
