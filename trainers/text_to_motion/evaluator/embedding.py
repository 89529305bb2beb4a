"""Using an evaluator: the examples that it compares, and their embeddings."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from torch import Tensor

from trainers.engine.batches import Batch, moved
from trainers.engine.context import Context
from trainers.engine.trainer import Facts
from trainers.text_to_motion.batching import by_length, motion_batch
from trainers.text_to_motion.captions import Caption
from trainers.text_to_motion.clips import Item
from trainers.text_to_motion.evaluator.networks import STRIDE, Evaluator
from trainers.text_to_motion.evaluator.words import Vocabulary
from trainers.text_to_motion.features import Scaling

T = TypeVar("T")

EMBEDDED_TOGETHER = 64
SHORTENED_SHARE = 1 / 3


def draw_examples(
    items: Sequence[Item], chances: np.ndarray
) -> tuple[list[Caption], list[np.ndarray]]:
    """A caption and a window of whole movements from each item. chances: (items, 3) in [0, 1)."""
    captions, windows = [], []
    for item, (which, how_long, where) in zip(items, chances.tolist(), strict=True):
        movements = len(item.motion) // STRIDE - (how_long < SHORTENED_SHARE)
        captions.append(item.caption(which))
        windows.append(item.window(movements * STRIDE, where))
    return captions, windows


def spread_by_length(
    embed: Callable[[list[T]], np.ndarray],
    things: Sequence[T],
    lengths: Sequence[int],
    size: int,
    context: Context,
) -> np.ndarray:
    """Each thing's embedding, computed in batches of similar lengths."""
    batches = by_length(lengths, size)
    embedded = context.spread(lambda rows: embed([things[row] for row in rows]), batches)
    in_order: np.ndarray = np.concatenate(embedded)[np.concatenate(batches).argsort()]
    return in_order


class Embedder:
    def __init__(self, network: Evaluator, facts: Facts) -> None:
        self.network, self.fps = network, facts["fps"]
        self.scaling, self.vocabulary = Scaling.of(facts), Vocabulary(facts)

    @cached_property
    def digest(self) -> str:
        """Of all that a finished evaluator's scores depend on."""
        digest = hashlib.sha256(np.stack([self.scaling.mean, self.scaling.std]).data)
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().numpy())
        return digest.hexdigest()[:12]

    def motion_batch(self, motions: Sequence[np.ndarray]) -> Batch:
        """From features that are not normalised: an evaluator has its own scaling."""
        # The protocol pads to 196 frames, but convolutions see only a movement past the end.
        return motion_batch(motions, self.scaling, margin=STRIDE)

    def motions(self, motions: Sequence[np.ndarray]) -> np.ndarray:
        batch = self._placed(self.motion_batch(motions))
        movements = self.network.movement_encoder(batch["motion"])
        return _exact(self.network.motion_encoder(movements, batch["lengths"]))

    def captions(self, captions: Sequence[Caption]) -> np.ndarray:
        batch = self._placed(self.vocabulary.batch(captions))
        texts = self.network.text_encoder(batch["words"], batch["classes"], batch["word_counts"])
        return _exact(texts)

    def spread_motions(self, motions: Sequence[np.ndarray], context: Context) -> np.ndarray:
        lengths = list(map(len, motions))
        return spread_by_length(self.motions, motions, lengths, EMBEDDED_TOGETHER, context)

    def spread_captions(self, captions: Sequence[Caption], context: Context) -> np.ndarray:
        lengths = [len(caption.text) for caption in captions]
        return spread_by_length(self.captions, captions, lengths, EMBEDDED_TOGETHER, context)

    def _placed(self, batch: Batch) -> Batch:
        return moved(batch, self.network.text_encoder.hidden.device)


def _exact(embeddings: Tensor) -> np.ndarray:
    return embeddings.cpu().double().numpy()
