"""A trainer for traindock. Replace the dataset, the network and the loss with your own."""

import csv
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from traindock import DatasetTrainer, Facts, Field, TrainerConfig


class Config(TrainerConfig):
    """Your settings, beside steps, batch_size, optimizer and the others that every job has."""

    width: int = Field(64, ge=1, le=4096, description="Units in each hidden layer.")
    dropout: float = Field(0.1, ge=0, lt=1, description="After the first layer.")
    jitter: float = Field(0.02, ge=0, description="Noise added to the points in training.")

    model_keys = frozenset({"width"})  # These follow the weights to the jobs that use them.


class Points(Dataset[tuple[Tensor, int]]):
    """An ordinary Dataset. It may draw from torch, `np.random` and `random` as it likes."""

    def __init__(self, file: Path, jitter: float) -> None:
        with open(file, newline="", encoding="utf-8-sig") as lines:
            self.rows = list(csv.DictReader(lines))
        self.classes = sorted({row["label"] for row in self.rows})
        self.jitter = jitter

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        row = self.rows[index]
        point = torch.tensor([float(row["x"]), float(row["y"])])
        return point + self.jitter * torch.randn(2), self.classes.index(row["label"])


class Template(DatasetTrainer[Config]):
    """Tells which arm of a spiral a point lies on."""

    name = "template"
    layouts = ("`points.csv` with the columns x, y and label",)
    best = {"accuracy": "max", "loss": "min"}
    presets = {
        "default": {"epochs": 60, "optimizer": {"lr": 0.01}, "evaluate_every": "5 epochs"},
        "tiny": {"steps": 40, "width": 16, "log_every": 5, "evaluate_every": 20},
    }

    @classmethod
    def dataset(cls, config: Config, path: Path, training: bool) -> Points:
        return Points(path / "points.csv", config.jitter if training else 0)

    def __init__(self, config: Config, facts: Facts) -> None:
        super().__init__(config, facts)
        self.network = nn.Sequential(
            nn.Linear(2, config.width),
            nn.ReLU(),
            nn.Dropout(config.dropout),
            nn.Linear(config.width, config.width),
            nn.ReLU(),
            nn.Linear(config.width, len(facts["classes"])),
        )

    def compute_loss(self, batch: Any) -> dict[str, Tensor]:
        points, labels = batch
        logits = self.network(points)
        loss = nn.functional.cross_entropy(logits, labels)
        return {"loss": loss, "accuracy": logits.argmax(1) == labels}

    @staticmethod
    def write_sample(folder: Path, samples: int) -> None:
        """Data to try the trainer on, for `check-trainer` and `datasets sample`."""
        arms, radii = torch.arange(samples) % 3, 0.1 + torch.rand(samples)
        points = torch.polar(radii, 4 * radii + arms * 2 * torch.pi / 3).tolist()
        rows = [f"{p.real},{p.imag},arm{arm}" for p, arm in zip(points, arms.tolist(), strict=True)]
        (folder / "points.csv").write_text("\n".join(["x,y,label", *rows]))
