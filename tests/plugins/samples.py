"""A plugin with trainers that draw from everything, and some that break an exact resume."""

import itertools
import os
import random
import signal
from typing import Literal

import numpy as np
import torch
from pydantic import field_validator
from torch import nn
from torch.utils.data import IterableDataset

from traindock import DatasetTrainer, Optim, TrainerConfig

CALLS = itertools.count(1)


class Config(TrainerConfig):
    fault: Literal["raise", "segfault", "kill", "stream", "loss"] | None = None
    width: int = 4

    @field_validator("width")
    @classmethod
    def _check_width(cls, width):
        if width % 2:
            raise ValueError("it must be even")
        return width


class Noise:
    def __init__(self, config, path):
        self.fault = config.fault
        self.classes = (path / "classes.txt").read_text().split()

    def __len__(self):
        return 40

    def __getitem__(self, index):
        if self.fault == "raise":
            raise KeyError("no such row")
        if self.fault in ("segfault", "kill"):
            os.kill(os.getpid(), signal.SIGSEGV if self.fault == "segfault" else signal.SIGKILL)
        drawn = torch.tensor([float(torch.rand(())), np.random.rand(), random.random()])
        return {"x": drawn, "about": (index % len(self.classes), f"row {index}")}


class Stream(IterableDataset):
    def __iter__(self):
        return iter(())


class Noisy(DatasetTrainer[Config]):
    """Draws from every global generator."""

    name = "noisy"
    presets = {"tiny": {"steps": 6, "batch_size": 8, "log_every": 1, "precision": "fp32"}}
    predicts_from = "files"

    @classmethod
    def dataset(cls, config, path, training):
        return Stream() if config.fault == "stream" else Noise(config, path)

    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.convolution = nn.Conv2d(3, config.width, 1)
        self.head = nn.Linear(4 * config.width, len(facts["classes"]))
        self.head.bias.data += np.random.rand() + random.random()

    def forward(self, x):
        features = self.convolution(x[:, :, None, None].repeat(1, 1, 2, 2))
        return self.head(features.view(len(x), -1))

    def compute_loss(self, batch):
        labels, names = batch["about"]
        assert len(names) == len(labels) and names[0].startswith("row")
        if self.config.fault == "loss":
            raise ValueError("no loss today")
        loss = nn.functional.cross_entropy(self(batch["x"]), labels)
        factor = 1 + np.random.rand() + random.random()
        return {"loss": factor * loss, "drawn": batch["x"].sum(1)}

    def read(self, file):
        return torch.tensor(list(map(float, file.read_text().split())))

    def answer(self, batch):
        return [{"logits": row} for row in self(batch)]

    @staticmethod
    def write_sample(folder, samples):
        (folder / "classes.txt").write_text("cat dog")


class Adversarial(Noisy):
    name = "adversarial"

    def optimizers(self):
        return {name: Optim(list(part.parameters())) for name, part in self.named_children()}

    def train_step(self, batch, update):
        update("convolution", -self.compute_loss(batch)["loss"])
        update("head", (losses := self.compute_loss(batch))["loss"])
        return losses


class Counts(Noisy):
    name = "counts"
    seen = 0

    def compute_loss(self, batch):
        self.seen += self.training
        return super().compute_loss(batch)["loss"] / (1 + self.seen)


class CountsGlobally(Noisy):
    name = "counts_globally"

    def compute_loss(self, batch):
        return super().compute_loss(batch)["loss"] / next(CALLS)


class OwnNoise(Noise):
    def __init__(self, config, path):
        super().__init__(config, path)
        self.rng = np.random.default_rng(0)

    def __getitem__(self, index):
        return super().__getitem__(index) | {"x": torch.tensor(self.rng.random(3)).float()}


class OwnsAGenerator(Noisy):
    name = "owns_a_generator"

    @classmethod
    def dataset(cls, config, path, training):
        return OwnNoise(config, path)


class ShufflesGlobally(Noisy):
    name = "shuffles_globally"

    def plan(self, epoch, rng):
        return np.random.permutation(super().plan(epoch, rng))
