"""Prints the milliseconds of one step in a bare loop, in the engine and under Lightning."""

import logging
import statistics
import tempfile
import time
import warnings
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor, nn

from trainers.cache import Cache
from trainers.config import TrainerConfig
from trainers.descriptor import Descriptor
from trainers.engine.run import run
from trainers.engine.trainer import Prepared, Trainer
from trainers.protocol import Failed, Report, Task

STEPS, ROUNDS = 2000, 3
#: The engine's default logging window, so that each timed span holds one of its reports.
WINDOW = 50
BATCH = torch.ones(8, 8)
#: When each step of the present run began.
STARTS: list[float] = []


class Layer(nn.Linear):
    def __init__(self) -> None:
        super().__init__(8, 8)

    def loss(self, batch: Tensor) -> Tensor:
        STARTS.append(time.perf_counter())
        return self(batch).square().mean()

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), fused=True)


class Ours(Trainer[TrainerConfig, None]):
    @classmethod
    def prepare(cls, config: TrainerConfig, context: Any) -> Prepared[None]:
        return Prepared(None, {}, frozenset({"train"}))

    def __init__(self, config: TrainerConfig, facts: Any) -> None:
        super().__init__(config, facts)
        self.layer = Layer()

    def plan(self, epoch: int, rng: Any) -> np.ndarray:
        return np.zeros((STEPS, len(BATCH)), int)

    def load(self, keys: Any, draws: Any) -> dict[str, Tensor]:
        return {"x": BATCH}

    def step(self, batch: dict[str, Tensor], update: Any) -> dict[str, Tensor]:
        update("main", loss := self.layer.loss(batch["x"]))
        return {"loss": loss}

    def evaluate(self, *_: Any) -> dict[str, float | str]:
        return {}

    predict = evaluate


class Theirs(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = Layer()

    def training_step(self, batch: Tensor, _index: int) -> Tensor:
        return self.layer.loss(batch)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.layer.optimizer()


def in_a_bare_loop() -> None:
    layer = Layer()
    optimizer = layer.optimizer()
    for _ in range(STEPS):
        layer.loss(BATCH).backward()
        optimizer.step()
        optimizer.zero_grad()


def in_the_engine() -> None:
    def listen(report: Report) -> None:
        assert not isinstance(report, Failed), report

    descriptor = Descriptor(
        "layer", "", TrainerConfig, {}, {"loss": "min"}, f"{__name__}:Ours", (), print, "", 0
    )
    config = TrainerConfig(steps=STEPS, batch_size=len(BATCH), precision="fp32")
    with tempfile.TemporaryDirectory() as folder:
        cache = Cache(Path(folder, "cache"))
        task = Task("train", descriptor, config.model_dump(mode="json"), None, Path(folder), cache)
        run(task, listen, lambda *_: False)


def under_lightning() -> None:
    lightning.Trainer(
        accelerator="cpu", max_epochs=1, barebones=True, plugins=[LightningEnvironment()]
    ).fit(Theirs(), repeat(BATCH, STEPS))


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    windows: dict[Any, list[float]] = {in_a_bare_loop: [], in_the_engine: [], under_lightning: []}
    for _ in range(ROUNDS):
        for train, seconds in windows.items():
            STARTS.clear()
            train()
            seconds += [b - a for a, b in pairwise(STARTS[::WINDOW])]
    print([statistics.median(seconds) / WINDOW * 1000 for seconds in windows.values()])


if __name__ == "__main__":
    main()
