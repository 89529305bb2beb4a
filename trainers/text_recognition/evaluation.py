"""Scoring a split, and writing down what went wrong."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from trainers.engine.batches import Batch, moved, pinned
from trainers.engine.context import Context
from trainers.engine.trainer import Scores
from trainers.errors import DataError
from trainers.files import write_json_lines
from trainers.text_recognition.crops import Crops
from trainers.text_recognition.metrics import Protocol, compared, confusions, score_texts
from trainers.text_recognition.networks import Recogniser
from trainers.text_recognition.policy import Policy
from trainers.text_recognition.preprocessing import normalise

CONFUSIONS_LISTED = 100


@dataclass
class Readings:
    """What a network made of a split's readable crops."""

    samples: list[int] = field(default_factory=list)
    truths: list[str] = field(default_factory=list)
    predictions: list[str] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    loss_sum: float = 0.0
    loss_weight: float = 0.0

    def add(self, more: "Readings") -> None:
        self.samples += more.samples
        self.truths += more.truths
        self.predictions += more.predictions
        self.confidences += more.confidences
        self.loss_sum += more.loss_sum
        self.loss_weight += more.loss_weight

    def scores(self, crops: Crops, protocol: Protocol) -> Scores:
        if not self.samples:
            raise DataError("none of the images to score can be read; the log names some")
        scores: Scores = {"loss": self.loss_sum / self.loss_weight} if self.loss_weight else {}
        scores |= score_texts(self.predictions, self.truths, protocol)
        if unreadable := len(crops) - len(self.samples):
            scores["unreadable"] = unreadable
        return scores | {"protocol": protocol}

    def write(self, folder: Path, crops: Crops, protocol: Protocol) -> None:
        results = []
        by_source: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for sample, truth, guess, confidence in zip(
            self.samples, self.truths, self.predictions, self.confidences, strict=True
        ):
            index, row = crops.locate(sample)
            if pair := compared(guess, truth, protocol):
                by_source[index.name].append(pair)
            results.append(
                {
                    "source": index.name,
                    "number": int(index.numbers[row]),
                    "file": index.images[row] if index.images else None,
                    "truth": truth,
                    "prediction": guess,
                    "confidence": confidence,
                    "distance": Levenshtein.distance(*pair) if pair else None,
                }
            )
        write_json_lines(folder / "results.jsonl", results)
        commonest = confusions(self.predictions, self.truths, protocol).most_common(
            CONFUSIONS_LISTED
        )
        write_json_lines(
            folder / "confusions.jsonl",
            ({"truth": pair[0], "prediction": pair[1], "count": n} for pair, n in commonest),
        )
        write_json_lines(
            folder / "sources.jsonl",
            (
                {"source": name, "protocol": protocol}
                | score_texts([p for p, _ in pairs], [t for _, t in pairs], protocol)
                for name, pairs in by_source.items()
            ),
        )


def read_crops(
    network: Recogniser[Any], crops: Crops, policy: Policy, batch_size: int, context: Context
) -> Readings:
    """The network reads freely. Only the loss is worked out with the labels."""
    codec = network.codec

    def load(start: int) -> tuple[list[int], list[str], Batch]:
        pixels, labels, samples = crops.read(np.arange(start, min(start + batch_size, len(crops))))
        truths = list(map(policy.truth, labels))
        # A label that the network cannot spell counts in the scores, but has no loss.
        spellable = ["" if policy.objection(truth) else truth for truth in truths]
        targets = codec.encode(spellable)
        batch = {"pixels": torch.from_numpy(pixels), "targets": torch.from_numpy(targets)}
        return samples.tolist(), truths, pinned(batch, context.device)

    def read(loaded: tuple[list[int], list[str], Batch]) -> Readings:
        samples, truths, batch = loaded
        if not samples:
            return Readings()
        batch = moved(batch, context.device)
        state, targets = network.encode(normalise(batch["pixels"])), batch["targets"]
        predictions, confidences = codec.decode(network.greedy(state))
        losses, weights = codec.losses(network.taught(state, targets), targets)
        counted = codec.truth(targets).any(1)
        sums = float(losses[counted].sum()), float(weights[counted].sum())
        return Readings(samples, truths, predictions, confidences, *sums)

    readings = Readings()
    for part in context.spread(read, range(0, len(crops), batch_size), load):
        readings.add(part)
    return readings
