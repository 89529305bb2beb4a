"""Small trainers with the shapes of the real families, and some that misbehave."""

import itertools
import random
from typing import Literal

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from trainers.config import OptimizerConfig, TrainerConfig
from trainers.descriptor import Descriptor
from trainers.engine.batches import moved, shuffled
from trainers.engine.optimizers import Group, Optim
from trainers.engine.ranks import gather, total
from trainers.engine.trainer import Prepared, Trainer

CLASSES = 6


class ToyConfig(TrainerConfig):
    fault: Literal["raise", "nan_loss", "nan_buffer", "memory", "sync"] | None = None
    dropout: float = 0.2
    #: Validation scores to give, one for each step, in place of real ones.
    script: list[float] | None = None


def write_sample(folder, samples):
    rng = np.random.default_rng(0)
    labels = np.arange(samples) % CLASSES
    points = rng.normal(size=(CLASSES, 8))[labels] + 0.5 * rng.normal(size=(samples, 8))
    np.savez(folder / "points.npz", points=points.astype(np.float32), labels=labels)


class Classifier(Trainer):
    @classmethod
    def prepare(cls, config, context):
        with np.load(context.dataset / "points.npz") as data:
            return Prepared(dict(data), {}, frozenset({"train", "validation", "test"}))

    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.network = nn.Sequential(
            nn.Linear(8, 16), nn.Dropout(config.dropout), nn.Linear(16, CLASSES)
        )
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("gauge", torch.zeros(()))

    def compilable(self):
        return [self.network]

    def plan(self, epoch, rng):
        return shuffled(len(self.data["points"]), self.config.batch_size, rng)

    def load(self, keys, draws):
        points = self.data["points"][keys] + 0.1 * draws.uniform(8)
        return {"x": torch.from_numpy(points), "y": torch.from_numpy(self.data["labels"][keys])}

    def loss(self, batch):
        return functional.cross_entropy(self.network(batch["x"]), batch["y"])

    def step(self, batch, update):
        loss = self.loss(batch)
        self.steps += 1 / self.config.accumulate
        if self.config.fault and self.steps > 7:
            loss = self.misbehave(loss)
        update("main", loss)
        return {"loss": loss}

    def misbehave(self, loss):
        if self.config.fault == "raise":
            raise KeyError("no such thing")
        if self.config.fault == "memory":
            torch.empty(2**48, device=loss.device)
        if self.config.fault == "nan_buffer":
            self.gauge.fill_(torch.nan)
        return loss * torch.nan if self.config.fault == "nan_loss" else loss

    def evaluate(self, split, context, folder):
        def load(part):
            return {
                "x": torch.from_numpy(self.data["points"][part]),
                "y": torch.from_numpy(self.data["labels"][part]),
            }

        parts = [slice(start, start + 16) for start in (0, 16, 32)]
        losses = context.spread(lambda b: float(self.loss(moved(b, context.device))), parts, load)
        if self.config.script:
            return {"loss": self.config.script[round(float(self.steps)) - 1]}
        return {"loss": sum(losses) / len(losses)}

    def predict(self, context, folder):
        raise NotImplementedError

    def preview(self, context):
        return {"square": Image.new("RGB", (4, 4), "red"), "words": "*not* markdown"}


class Gan(Classifier):
    """Two optimizers, the second stepped on a forward pass after the first one's update."""

    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.generator = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8))
        self.critic = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 1))

    def optimizers(self):
        return {
            "generator": Optim(list(self.generator.parameters())),
            "critic": Optim(list(self.critic.parameters()), OptimizerConfig(name="sgd", lr=0.01)),
        }

    def step(self, batch, update):
        fake = self.generator(torch.randn(len(batch["x"]), 4, device=batch["x"].device))
        fooling = -self.critic(fake).mean()
        update("generator", fooling)
        judging = (1 - self.critic(batch["x"])).relu().mean() + (
            1 + self.critic(fake.detach())
        ).relu().mean()
        update("critic", judging)
        return {"loss": fooling, "critic_loss": judging}


class Diffusion(Classifier):
    """Noise drawn on the device, and a frozen encoder that checkpoints leave out."""

    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.encoder = nn.Sequential(nn.Embedding(CLASSES, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))
        self.freeze("encoder", saved=False)

    def loss(self, batch):
        noise = torch.randn_like(batch["x"])
        noisy = batch["x"] + torch.rand_like(noise[:, :1]) * noise + self.encoder(batch["y"])
        return functional.mse_loss(self.network(noisy), noise[:, :CLASSES])


class MemoryTable(Classifier):
    """P×K batches, a table that the step rewrites, two rates and a schedule of its own."""

    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.register_buffer("table", torch.zeros(CLASSES, CLASSES), persistent=self.keeps_table)

    keeps_table = True

    def optimizers(self):
        trunk, head = (list(self.network[i].parameters()) for i in (0, 2))
        return {
            "main": Optim(
                [Group(trunk, 0.1), *head],
                schedule=lambda t: lambda done: 0.5 ** (done // t.steps_per_epoch),
            )
        }

    def plan(self, epoch, rng):
        groups = [
            rng.choice(np.flatnonzero(self.data["labels"] == c), 4)
            for c in rng.permutation(CLASSES)
        ]
        return np.reshape(groups, (-1, 8))

    def loss(self, batch):
        features = functional.normalize(self.network(batch["x"])).float()
        loss = functional.cross_entropy(10 * features @ self.table.clone().T, batch["y"])
        if self.training:
            self.table.mul_(0.5).index_add_(0, gather(batch["y"]), gather(features.detach()))
        return loss


class MixedSources(Classifier):
    """Keys of (source, sample); each source wraps around at its own pace, across epochs."""

    def plan(self, epoch, rng):
        places = np.arange(epoch * 20, epoch * 20 + 20).reshape(5, 4)
        sources = [
            np.stack([np.full_like(places, s), places % size], -1) for s, size in enumerate((7, 50))
        ]
        return np.concatenate(sources, axis=1)

    def load(self, keys, draws):
        batch = super().load(keys[:, 0] * 60 + keys[:, 1], draws)
        shifts = [rng.normal(size=8) for rng in draws.generators()]
        return batch | {"x": batch["x"] + 0.1 * torch.tensor(np.array(shifts), dtype=torch.float32)}


class WholeBatch(Classifier):
    """A loss between all pairs of the batch, a masked mean, and parameters that some steps skip."""

    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.rare, self.unused = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))

    def loss(self, batch):
        features, chosen = self.network(batch["x"]), batch["y"] < 2
        everyone, labels = gather(features), gather(batch["y"])
        apart = (everyone[:, None] - everyone).square().sum(-1) * (labels[:, None] == labels)
        errors = functional.cross_entropy(features, batch["y"], reduction="none") * chosen
        if chosen.any():
            errors = errors * self.rare
        return apart.mean() + total(errors.sum()) / total(chosen.sum()).clamp(min=1)


class Noise(Classifier):
    def step(self, batch, update):
        self.gauge += torch.rand(())
        return super().step(batch, update)


class DriftsApart(Classifier):
    def step(self, batch, update):
        self.network[0].bias.data += batch["x"].mean()
        return super().step(batch, update)


class HidesACounter(Classifier):
    counter = itertools.count(1)

    def loss(self, batch):
        return super().loss(batch) * (1 + 1 / next(self.counter))


class HidesItsTable(MemoryTable):
    keeps_table = False


class HidesAGenerator(Classifier):
    generator = random.Random(0)

    def plan(self, epoch, rng):
        return super().plan(epoch, np.random.default_rng(self.generator.getrandbits(32)))[:3]


def toy(name):
    return Descriptor(
        name=name,
        summary="",
        config=ToyConfig,
        presets={"tiny": {"steps": 12, "batch_size": 12, "log_every": 3, "evaluate_every": 4}},
        best={"loss": "min"},
        trainer=f"{__name__}:{name}",
        layouts=(),
        check_dataset=accept,
        write_sample=f"{__name__}:write_sample",
        sample_size=120,
    )


def accept(kind, config, dataset):
    pass
