"""Scoring a split, and writing down what went wrong."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from trainers.engine.batches import Batch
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

    crops: Crops
    samples: list[int] = field(default_factory=list)
    truths: list[str] = field(default_factory=list)
    predictions: list[str] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    loss_sum: float = 0.0
    loss_weight: float = 0.0

    def scores(self, protocol: Protocol) -> Scores:
        if not self.samples:
            raise DataError("none of the images to score can be read; the log names some")
        scores: Scores = {"loss": self.loss_sum / self.loss_weight} if self.loss_weight else {}
        scores |= score_texts(self.predictions, self.truths, protocol)
        if unreadable := len(self.crops) - len(self.samples):
            scores["unreadable"] = unreadable
        return scores | {"protocol": protocol}

    def write(self, folder: Path, protocol: Protocol) -> None:
        results = []
        by_source: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for sample, truth, guess, confidence in zip(
            self.samples, self.truths, self.predictions, self.confidences, strict=True
        ):
            index, row = self.crops.locate(sample)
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
    codec, readings = network.codec, Readings(crops)
    loaded: dict[int, tuple[list[int], list[str]]] = {}

    def load(part: slice) -> Batch:
        pixels, labels, samples = crops.read(np.arange(part.start, part.stop))
        truths = list(map(policy.truth, labels))
        loaded[part.start] = samples.tolist(), truths
        # A label that the network cannot spell counts in the scores, but has no loss.
        spellable = ["" if policy.objection(truth) else truth for truth in truths]
        targets = codec.encode(spellable)
        return {"pixels": torch.from_numpy(pixels), "targets": torch.from_numpy(targets)}

    for part, batch in context.batches(len(crops), batch_size, load):
        samples, truths = loaded.pop(part.start)
        if not samples:
            continue
        state, targets = network.encode(normalise(batch["pixels"])), batch["targets"]
        predictions, confidences = codec.decode(network.greedy(state))
        losses, weights = codec.losses(network.taught(state, targets), targets)
        counted = codec.truth(targets).any(1)
        readings.samples += samples
        readings.truths += truths
        readings.predictions += predictions
        readings.confidences += confidences
        readings.loss_sum += float(losses[counted].sum())
        readings.loss_weight += float(weights[counted].sum())
    return readings
