"""One training step: accumulation, mixed precision, clipping and the optimizers' updates."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from trainers.config import Timeline
from trainers.engine import ranks
from trainers.engine.averaging import Average
from trainers.engine.batches import (
    Batch,
    Draws,
    Keys,
    Parts,
    Plan,
    Purpose,
    cut,
    pinned,
    prefetch_in_runs,
    seed_torch,
)
from trainers.engine.checkpoints import Weights, by_optimizer
from trainers.engine.context import Context
from trainers.engine.feeding import Feeder
from trainers.engine.graphs import Graphed
from trainers.engine.optimizers import Optimizer
from trainers.engine.recurrent import keep_in_full_precision
from trainers.engine.replicas import add_up_gradients
from trainers.engine.runtime import Runtime
from trainers.engine.trainer import Trainer
from trainers.engine.window import Window
from trainers.errors import JobError
from trainers.strict import suggest


class Stepper:
    def __init__(
        self, trainer: Trainer[Any, Any], runtime: Runtime, timeline: Timeline, context: Context
    ) -> None:
        self._trainer, self._runtime, self._device = trainer, runtime, context.device
        self._config = config = trainer.config
        self.optimizers = {
            name: Optimizer(declared, config, timeline, runtime.graphs)
            for name, declared in trainer.optimizers().items()
        }
        self.average = Average(trainer, trainer.saved_tensors(), config.ema)
        self.window = Window(self._device)
        self._scaler = torch.GradScaler(runtime.device, enabled=runtime.precision == "fp16")
        self._share, self._last_part = 1.0, True
        self._feed = Feeder() if runtime.device == "cuda" else None
        self._run = Graphed(self._run_parts, context.notice) if runtime.graphs else self._run_parts
        if self._feed and config.cuda_graphs is True and not runtime.graphs:
            context.notice("CUDA graphs are off: the job has several devices")
        if self._feed and runtime.precision == "bf16":
            keep_in_full_precision(trainer)

    def batches(self, plan: Plan, steps: range) -> Iterator[Parts]:
        threads = self._trainer.loader_threads()
        if threads is None:
            threads = max(2, self._runtime.threads) if self._runtime.device == "cuda" else 1
        return prefetch_in_runs(self._load, ((step, plan.keys(step)) for step in steps), threads)

    def _load(self, planned: tuple[int, Keys]) -> Parts:
        step, keys = planned
        parts = []
        if len(keys) < ranks.count():
            raise JobError("trainer_error", f"a batch of {len(keys)} leaves a device with nothing")
        for whole in cut(len(keys), min(self._config.accumulate, len(keys) // ranks.count())):
            shards = cut(whole.stop - whole.start, ranks.count())
            own = shards[ranks.rank()]
            part = slice(whole.start + own.start, whole.start + own.stop)
            batch = self._trainer.load(keys[part], Draws(self._config.seed, step, part))
            parts.append((tuple(s.stop - s.start for s in shards), pinned(batch, self._device)))
        return parts

    def step(self, step: int, parts: Parts) -> None:
        seed_torch(self._device, self._config.seed, Purpose.STEP, step, ranks.rank())
        for optimizer in self.optimizers.values():
            optimizer.set_rate(step - 1)
        if self._feed:
            # Trying out cuDNN's algorithms pays only where shapes repeat.
            torch.backends.cudnn.benchmark = self._trainer.graphable
            self._run(self._feed(parts))
            torch.backends.cudnn.benchmark = False
        else:
            self._run(parts)
        self.average.update(step)
        self.window.steps += 1

    def _run_parts(self, parts: Parts) -> None:
        total = sum(sum(samples) for samples, _ in parts)
        for number, (samples, batch) in enumerate(parts, 1):
            self._share, self._last_part = samples[ranks.rank()] / total, number == len(parts)
            ranks.stepping(samples)
            self.window.add(self._run_part(batch), self._share)
        ranks.stepping(())
        self._scaler.update()

    def _run_part(self, batch: Batch) -> dict[str, Tensor]:
        with self._runtime.autocast():
            return self._trainer.step(batch, self._update)

    def _update(self, name: str, loss: Tensor) -> None:
        optimizer = self.optimizers[name]
        with torch.autocast(self._runtime.device, enabled=False):
            weighted = loss if self._share == 1 else loss * self._share
            torch.autograd.backward(self._scaler.scale(weighted), inputs=optimizer.parameters)
            if not self._last_part:
                return
            if ranks.count() > 1:
                add_up_gradients(optimizer.parameters)
            if optimizer.settings.clip:
                self._scaler.unscale_(optimizer.inner)
                torch.nn.utils.clip_grad_norm_(
                    optimizer.parameters, optimizer.settings.clip, foreach=True
                )
            self._scaler.step(optimizer.inner)
            optimizer.inner.zero_grad()
        # Or a later forward pass in this step would see the weights from before the update.
        torch.clear_autocast_cache()

    def rates(self) -> dict[str, float]:
        several = len(self.optimizers) > 1
        return {
            f"train/lr_{name}" if several else "train/lr": optimizer.lr
            for name, optimizer in self.optimizers.items()
        }

    def saved_tensors(self) -> dict[str, Tensor]:
        return self.average.saved_tensors() | {
            f"{name}/{key}": tensor
            for name, optimizer in self.optimizers.items()
            for key, tensor in optimizer.saved_tensors().items()
        }

    def state(self, step: int) -> dict[str, Any]:
        return {"window": self.window.state(step), "loss_scale": self._scaler.state_dict()}

    def restore(self, state: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.window.restore(state["window"])
        self._scaler.load_state_dict(state["loss_scale"])
        self.average.restore(tensors)
        for name, saved in by_optimizer(tensors).items():
            self.optimizers[name].restore(saved)

    def warm_up(self, weights: Weights) -> None:
        """Take over the optimizers' state that the config asks for."""
        for name in self._config.warm_optimizers:
            if name not in self.optimizers:
                problem = f"there is no optimizer {name!r}; {suggest(name, list(self.optimizers))}"
            elif name not in weights.optimizers:
                problem = f"the weights come without the state of {name!r}; name their job"
            elif not self.optimizers[name].fits(weights.optimizers[name]):
                problem = f"the state of {name!r} is of another algorithm or other parameters"
            else:
                self.optimizers[name].restore(weights.optimizers[name])
                continue
            raise JobError("weights_mismatch", f"config.warm_optimizers: {problem}")
