"""Training an evaluator in two stages: the movement encoder first, then the two that match."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainers.config import Split
from trainers.engine.batches import Batch, Draws, Keys, moved, shuffled
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.model import read_reference
from trainers.engine.optimizers import Optim
from trainers.engine.ranks import gather
from trainers.engine.trainer import Facts, Prepared, Scores, Trainer, Update
from trainers.errors import DataError, JobError
from trainers.text_to_motion.batching import by_length
from trainers.text_to_motion.clips import Item
from trainers.text_to_motion.data import read_motions
from trainers.text_to_motion.evaluator.config import NO_PREDICTIONS, MotionEvaluatorConfig
from trainers.text_to_motion.evaluator.embedding import EMBEDDED_TOGETHER, Embedder, draw_examples
from trainers.text_to_motion.evaluator.importing import import_evaluator, read_glove
from trainers.text_to_motion.evaluator.losses import contrastive_loss, movement_loss
from trainers.text_to_motion.evaluator.networks import Evaluator, MovementDecoder
from trainers.text_to_motion.evaluator.published import find_glove
from trainers.text_to_motion.evaluator.words import Vocabulary, collect_words, mostly_tagged
from trainers.text_to_motion.metrics import GROUP_SIZE, matching_scores

Splits = dict[Split, list[Item]]

MOVEMENT, MATCHING = 1, 2
WINDOW_FRAMES = 24
#: A small split is shuffled into groups several times, for about this many pairs.
SCORED_PAIRS, MOST_ROUNDS = 256, 4


class MotionEvaluator(Trainer[MotionEvaluatorConfig, Splits]):
    graphable = True

    #: The furthest that these weights have reached, in this job or an earlier one.
    stage: Tensor

    @classmethod
    def prepare(cls, config: MotionEvaluatorConfig, context: Context) -> Prepared[Splits]:
        motions, facts = read_motions(config, context), context.earlier_facts
        splits = motions.splits
        captions = [c for item in next(iter(splits.values())) for c in item.captions]
        if not facts:
            glove = _glove(context)
            words = glove[0] if glove else collect_words(captions)
            facts = {"words": words, "tagged": mostly_tagged(captions), "glove": bool(glove)}
        if note := Vocabulary(facts).misfit(captions):
            context.notice(note)
        return Prepared(splits, facts | motions.facts, frozenset(splits), motions.fingerprint)

    def __init__(self, config: MotionEvaluatorConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        features = len(facts["mean"])
        self.network = Evaluator(features, len(facts["words"]), config.width, config.dropout)
        self.decoder = MovementDecoder(features, config.width)
        self.embedder = Embedder(self.network, facts)
        self.register_buffer("stage", torch.tensor(MOVEMENT))
        if facts["glove"]:
            self.freeze("network.text_encoder.word_vectors", saved=True)

    @classmethod
    def import_weights(cls, config: MotionEvaluatorConfig, path: Path, context: Context) -> Weights:
        return import_evaluator(config, path)

    def load_pretrained(self, context: Context) -> None:
        if context.from_scratch and (glove := _glove(context)):
            self.network.text_encoder.word_vectors.load_state_dict({"weight": glove[1]})

    def optimizers(self) -> Mapping[str, Optim]:
        """The two that match are each clipped alone, and the movement encoder not at all."""
        network, unclipped = self.network, self.config.optimizer.model_copy(update={"clip": None})
        autoencoder = [*network.movement_encoder.parameters(), *self.decoder.parameters()]
        return {
            "movement": Optim(autoencoder, unclipped),
            "motion": Optim(list(network.motion_encoder.parameters())),
            "text": Optim([p for p in network.text_encoder.parameters() if p.requires_grad]),
        }

    def plan(self, epoch: int, rng: np.random.Generator) -> np.ndarray:
        """A key is an item and its step's stage."""
        config = self.config
        rows = shuffled(len(self.data["train"]), config.batch_size, rng)
        timeline = config.timeline(len(rows))
        first = timeline.steps(config.movement_for) if config.movement_for else 0
        if first >= timeline.total_steps:
            raise DataError(
                f"config.movement_for takes all {timeline.total_steps} steps; shorten it"
            )
        if config.patience and config.patience <= first // timeline.steps(config.evaluate_every):
            raise DataError("config.patience could run out in the first stage; raise it")
        stages = np.where(epoch * len(rows) + np.arange(len(rows)) < first, MOVEMENT, MATCHING)
        return np.stack(np.broadcast_arrays(rows, stages[:, None]), axis=-1)

    def load(self, keys: Keys, draws: Draws) -> Batch:
        items, embedder = self.data["train"], self.embedder
        if keys[0, 1] == MOVEMENT:
            for_each = math.ceil(self.config.movement_batch_size / self.config.batch_size)
            which, where = draws.uniform(for_each, 2).reshape(-1, 2).astype(np.float64).T
            return self._windows([items[int(each * len(items))] for each in which], where)
        captions, windows = draw_examples([items[row] for row in keys[:, 0]], draws.uniform(3))
        return embedder.motion_batch(windows) | embedder.vocabulary.batch(captions)

    def _windows(self, items: list[Item], places: np.ndarray) -> Batch:
        windows = [item.window(WINDOW_FRAMES, at) for item, at in zip(items, places, strict=True)]
        return {
            "windows": torch.from_numpy(self.embedder.scaling.normalise(windows, WINDOW_FRAMES))
        }

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        network, stage = self.network, MOVEMENT if "windows" in batch else MATCHING
        self.stage.clamp_(min=stage)
        network.movement_encoder.train(stage == MOVEMENT)
        if stage == MOVEMENT:
            update("movement", loss := self._movement_loss(batch["windows"]))
            return {"loss": loss}
        with torch.no_grad():
            movements = network.movement_encoder(batch["motion"])
        motions = gather(network.motion_encoder(movements, batch["lengths"]))
        texts = gather(network.text_encoder(batch["words"], batch["classes"], batch["word_counts"]))
        update("motion", contrastive_loss(texts.detach(), motions))
        update("text", loss := contrastive_loss(texts, motions.detach()))
        return {"loss": loss}

    def _movement_loss(self, windows: Tensor) -> Tensor:
        movements = self.network.movement_encoder(windows)
        return movement_loss(windows, movements, self.decoder(movements))

    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        """On draws that never change. `loss` is the second stage's, so high in the first."""
        items = self.data[split]
        rng, rounds = np.random.default_rng(0), math.ceil(SCORED_PAIRS / len(items))
        runs = [self._score_matches(items, rng, context) for _ in range(min(rounds, MOST_ROUNDS))]
        means = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
        return {
            **means,
            "movement_loss": self._score_movements(items, rng, context),
            "samples": len(items),
        }

    def _score_movements(
        self, items: list[Item], rng: np.random.Generator, context: Context
    ) -> float:
        places = rng.random(len(items))

        def summed(rows: list[int]) -> float:
            batch = moved(self._windows([items[row] for row in rows], places[rows]), context.device)
            return len(rows) * self._movement_loss(batch["windows"]).item()

        batches = by_length([WINDOW_FRAMES] * len(items), EMBEDDED_TOGETHER)
        return sum(context.spread(summed, batches)) / len(items)

    def _score_matches(
        self, items: list[Item], rng: np.random.Generator, context: Context
    ) -> dict[str, float]:
        shuffle = [items[at] for at in rng.permutation(len(items))]
        captions, windows = draw_examples(shuffle, rng.random((len(items), 3)))
        texts = self.embedder.spread_captions(captions, context)
        motions = self.embedder.spread_motions(windows, context)
        groups = torch.from_numpy(np.stack([texts, motions])).split(GROUP_SIZE, dim=1)
        summed = sum(group.shape[1] * contrastive_loss(*group).item() for group in groups)
        return {"loss": summed / len(items), **matching_scores(texts, motions)}

    def predict(self, context: Context, folder: Path) -> Scores:
        raise DataError(NO_PREDICTIONS, "kind")


def _glove(context: Context) -> tuple[list[str], Tensor] | None:
    if (path := context.referenced("glove")) is None:
        return None
    if (glove := find_glove(path)) is None:
        raise JobError(
            "bad_weights", "config.glove should hold our_vab_data.npy and our_vab_idx.pkl"
        )
    return read_glove(glove)


def load_evaluator(context: Context) -> Embedder | None:
    """The one that a text_to_motion job names."""
    if (weights := read_reference(context, "evaluator")) is None:
        return None
    config = MotionEvaluatorConfig.model_validate(weights.about["config"])
    trainer = MotionEvaluator(config, weights.about["facts"])
    trainer.restore(weights.tensors)
    if trainer.stage != MATCHING:
        raise JobError("bad_weights", "config.evaluator has not yet learnt to match; train it on")
    return trainer.to(context.device).eval().embedder
