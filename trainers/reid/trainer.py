"""Training, scoring and using an embedding of people."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from trainers.config import Split
from trainers.engine.batches import Batch, Draws, Keys, shuffled
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.export import Export
from trainers.engine.optimizers import Group, Optim
from trainers.engine.pretrained import read_tensors
from trainers.engine.trainer import Facts, Media, Prepared, Scores, Trainer, Update
from trainers.reid.augmentation import Inputs
from trainers.reid.config import ReidConfig
from trainers.reid.data import Data, Trial, prepare_data
from trainers.reid.distances import SquaredEuclidean, for_cosine
from trainers.reid.evaluation import Retrieval, write_results
from trainers.reid.export import export
from trainers.reid.networks.head import POOLINGS, Head
from trainers.reid.networks.inception import inception
from trainers.reid.networks.resnet import load_imagenet, resnet
from trainers.reid.objectives import OBJECTIVES
from trainers.reid.prediction import predict
from trainers.reid.preview import draw_matches, excerpt
from trainers.reid.sampling import IdentitySampler, with_repeats


class Reid(Trainer[ReidConfig, Data]):
    graphable = True

    @classmethod
    def prepare(cls, config: ReidConfig, context: Context) -> Prepared[Data]:
        if context.from_scratch:
            # Missing weights should not wait for a large dataset to be decoded.
            context.referenced("pretrained")
        return prepare_data(config, context)

    def __init__(self, config: ReidConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        self.inputs = Inputs(config)
        self.trunk, channels = (
            inception(config.width_factor)
            if config.network == "inception"
            else resnet(config.network, config.last_stride)
        )
        self.head = Head(config, channels)
        self.objective = OBJECTIVES[config.loss](config, self.head.size, len(facts["identities"]))

    def load_pretrained(self, context: Context) -> None:
        if context.from_scratch and (path := context.referenced("pretrained")):
            config = self.config
            load_imagenet(self.trunk, read_tensors(path), str(config.pretrained), config.network)

    def load_weights(self, weights: Weights) -> list[str]:
        """The trunk must fit. The head and the objective are taken if they mean what they did."""
        before, notes = ReidConfig.model_validate(weights.about["config"]), []
        fresh: tuple[str, ...] = ()
        if (before.loss, before.head_features) != (self.config.loss, self.config.head_features):
            fresh = "head.", "objective."
            notes.append("only the trunk is taken, since the weights have another loss or features")
        elif weights.about["facts"]["identities"] != self.facts["identities"]:
            fresh = ("objective.",)
            notes.append("the identities differ, so what the loss keeps for each starts anew")
        self.restore(
            {k: v for k, v in weights.tensors.items() if not k.startswith(fresh)}
            | {k: v for k, v in self.saved_tensors().items() if k.startswith(fresh)}
        )
        return notes

    def optimizers(self) -> Mapping[str, Optim]:
        def trained(*modules: nn.Module) -> list[nn.Parameter]:
            return [p for module in modules for p in module.parameters() if p.requires_grad]

        trunk = Group(trained(self.trunk), self.config.trunk_lr_factor)
        return {"main": Optim([*trained(self.head, self.objective), trunk])}

    def compilable(self) -> Sequence[nn.Module]:
        return [self.inputs, self.trunk]

    def _pooled(self, pixels: Tensor) -> Tensor:
        """pixels: (batch, height, width, 3) uint8. Only the trunk runs in low precision."""
        with _full_precision(pixels):
            images = self.inputs(pixels)
        return POOLINGS[self.config.pooling](self.trunk(images))

    @cached_property
    def _sampler(self) -> IdentitySampler:
        config = self.config
        return IdentitySampler(
            self.data.labels, config.identities_per_batch, config.images_per_identity
        )

    def plan(self, epoch: int, rng: np.random.Generator) -> np.ndarray:
        if self.config.loss == "strong":
            batches = self._sampler.each_image(rng)
        elif self.config.loss == "triplet":
            batches = self._sampler.each_identity(rng)
        else:
            batches = shuffled(len(self.data.train), self.config.batch_size, rng)
        return with_repeats(batches, self.data.labels)

    def load(self, keys: Keys, draws: Draws) -> Batch:
        images, repeats = keys.T
        return {
            "pixels": torch.from_numpy(self.data.train.read(images)),
            "labels": torch.from_numpy(self.data.labels[images]),
            # A number that travels as a shape, so that the step need not ask the device for it.
            "repeats": torch.zeros(repeats[0] if self.config.loss == "oim" else 1),
        }

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        pooled, labels = self._pooled(batch["pixels"]), batch["labels"]
        with _full_precision(pooled):
            features = self.head(pooled)
            values = self.objective.forward(features, labels)
            update("main", values["loss"])
            self.objective.remember(features, labels, len(batch["repeats"]))
        return values

    def embed(self, pixels: Tensor) -> Tensor:
        pooled = self._pooled(pixels)
        if self.config.mirror_average:
            pooled = (pooled + self._pooled(pixels.flip(2))) / 2
        with _full_precision(pooled):
            return self.objective.retrieval(self.head(pooled))

    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        trial, config = self.data.trials[split], self.config
        distances, verdicts = Retrieval(self.embed, config, context).rank(trial, self.data)
        if folder:
            write_results(folder, trial, verdicts)
            scored = np.flatnonzero(verdicts.first_match)
            draw_matches(trial, distances, scored).save(folder / "matches.png", compress_level=1)
        return {**verdicts.scores(), "distance": config.distance + ", re-ranked" * config.rerank}

    def predict(self, context: Context, folder: Path) -> Scores:
        return predict(Retrieval(self.embed, self.config, context), folder)

    def export(self) -> Export:
        return export(self.embed, self.config)

    def preview(self, context: Context) -> Mapping[str, Media]:
        trials = self.data.trials
        crops = excerpt(trials.get("validation", trials["train"]).gallery)
        retrieval = Retrieval(self.embed, self.config, context)
        features = torch.cat(
            [retrieval.embed_batch(crops.read(part)) for part in retrieval.batches(len(crops))]
        )
        if self.config.distance == "cosine":
            features = for_cosine(features)
        distances = SquaredEuclidean(features, features)
        return {"matches": draw_matches(Trial.among(crops), distances, np.arange(len(crops)))}


def _full_precision(like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, enabled=False)
