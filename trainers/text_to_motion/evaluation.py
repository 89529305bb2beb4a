"""Scoring generated motion by the protocol of Guo et al. (CVPR 2022)."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainers.engine.context import Context
from trainers.engine.frechet import frechet_distance
from trainers.engine.trainer import Scores
from trainers.text_to_motion.batching import inference_batch
from trainers.text_to_motion.clips import Item
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.evaluator.embedding import Embedder, draw_examples, spread_by_length
from trainers.text_to_motion.generation import Generate, Wish
from trainers.text_to_motion.metrics import (
    GROUP_SIZE,
    confidence_interval,
    draw_pairs,
    matching_scores,
    pair_distance,
)

DIVERSITY_PAIRS = 300
#: MultiModality draws this many pairs from that many motions of a caption.
MULTIMODALITY_PAIRS, MULTIMODALITY_REPEATS = 10, 30


@dataclass(frozen=True)
class Evaluation:
    items: Sequence[Item]
    generate: Generate
    evaluator: Embedder
    config: TextToMotionConfig
    context: Context

    @property
    def counts(self) -> dict[str, int]:
        """The protocol's, lowered to fit a small split."""
        group_size = min(GROUP_SIZE, len(self.items))
        scored = len(self.items) // group_size * group_size
        return {
            "replications": self.config.replications,
            "group_size": group_size,
            "scored": scored,
            "diversity_pairs": min(DIVERSITY_PAIRS, scored),
            "multimodality_captions": min(self.config.multimodality_captions, len(self.items)),
        }

    def run(self, folder: Path | None) -> Scores:
        runs = [self._replicate(number) for number in range(self.config.replications)]
        series = {name: [run[name] for run in runs] for name in runs[0]}
        evaluator = f"{self.config.evaluator} (sha256 {self.evaluator.digest})"
        scores: Scores = {"evaluator": evaluator, **self.counts}
        if folder:
            (folder / "replications.json").write_text(json.dumps(scores | series, indent=1))
        for name, values in series.items():
            scores[name] = float(np.mean(values))
            if len(values) > 1:
                scores[f"{name}_ci95"] = confidence_interval(values)
        return scores

    def _replicate(self, number: int) -> dict[str, float]:
        rng, counts = np.random.default_rng((self.config.seed, number)), self.counts
        items = [self.items[at] for at in rng.permutation(len(self.items))[: counts["scored"]]]
        captions, windows = draw_examples(items, rng.random((len(items), 3)))
        _, other_windows = draw_examples(items, rng.random((len(items), 3)))
        pairs = draw_pairs(len(items), counts["diversity_pairs"], rng)
        wishes = [self._wish(c.text, w) for c, w in zip(captions, windows, strict=True)]

        texts = self.evaluator.spread_captions(captions, self.context)
        real = self.evaluator.spread_motions(windows, self.context)
        other_real = self.evaluator.spread_motions(other_windows, self.context)

        def score(motions: np.ndarray, reference: np.ndarray) -> dict[str, float]:
            return matching_scores(texts, motions) | {
                "fid": frechet_distance(motions, reference),
                "diversity": pair_distance(motions, pairs),
            }

        scores = score(self._generated(wishes), real)
        if counts["multimodality_captions"]:
            scores["multimodality"] = self._multimodality(counts["multimodality_captions"], rng)
        return scores | {f"real_{k}": v for k, v in score(real, other_real).items()}

    def _multimodality(self, count: int, rng: np.random.Generator) -> float:
        items = [self.items[at] for at in rng.permutation(len(self.items))[:count]]
        captions, windows = draw_examples(items, rng.random((count, 3)))
        # Motions that no pair draws, nearly half, need not be generated.
        drawn = draw_pairs(MULTIMODALITY_REPEATS, MULTIMODALITY_PAIRS, rng)
        needed, pairs = np.unique(drawn, return_inverse=True)
        wishes = [self._wish(c.text, w) for c, w in zip(captions, windows, strict=True)]
        motions = self._generated([wish for wish in wishes for _ in needed])
        return pair_distance(motions.reshape(count, len(needed), -1), pairs)

    def _wish(self, caption: str, window: np.ndarray) -> Wish:
        return Wish(caption, max(len(window), self.evaluator.scaling.skeleton.shortest_clip))

    def _generated(self, wishes: Sequence[Wish]) -> np.ndarray:
        return spread_by_length(
            lambda batch: self.evaluator.motions(self.generate(batch)),
            wishes,
            [wish.frames for wish in wishes],
            inference_batch(self.config),
            self.context,
        )
