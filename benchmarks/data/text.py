"""Text recognition in plain PyTorch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from benchmarks.data.peer import Peer
from trainers.engine.trainer import Scores
from trainers.text_recognition.preprocessing import normalise

WIDTH = 80


class Text(Peer):
    trainer_name, samples, score = "text_recognition", 200, "loss"
    training: ClassVar = {"image_width": WIDTH, "charset": 36}
    scoring: ClassVar = training | {"batch_size": 128}

    def rows(self, split: str) -> list[tuple[Path, str]]:
        lines = (self.dataset / f"gt_{split}.txt").read_text().splitlines()
        return [(self.dataset / name, label) for name, label in map(str.split, lines)]

    def batches(self, rows: list[tuple[Path, str]]) -> Iterator[tuple[Tensor, list[str]]]:
        def read(row: tuple[Path, str]) -> tuple[np.ndarray, str]:
            image = Image.open(row[0]).convert("L").resize((WIDTH, self.config.image_height))
            return np.array(image)[..., None], row[1]

        return iter(self.loader(read, rows, 256))

    def prepare(self) -> Any:
        pixels, labels = zip(*self.batches(self.rows("train") + self.rows("test")), strict=True)
        return torch.cat(pixels), [label for batch in labels for label in batch]

    def evaluate(self) -> Scores:
        network, codec, results, losses = self.model.network, self.model.codec, [], []
        for pixels, labels in self.batches(self.rows("test")):
            state = network.encode(normalise(pixels.to(self.device)))
            targets = torch.from_numpy(codec.encode(list(labels))).to(self.device)
            losses += codec.losses(network.taught(state, targets), targets)[0].tolist()
            results += zip(labels, *codec.decode(network.greedy(state)), strict=True)
        (self.task.folder / "results.json").write_text(json.dumps(results))
        errors = [Levenshtein.normalized_distance(truth, text) for truth, text, _ in results]
        return {
            "loss": float(np.mean(losses)),
            "accuracy": errors.count(0) / len(errors),
            "one_minus_ned": 1 - float(np.mean(errors)),
        }

    def predict(self) -> None:
        network, results = self.model.network, []
        files = [(file, str(file)) for file in sorted(self.dataset.rglob("*.jpg"))]
        for pixels, names in self.batches(files):
            state = network.encode(normalise(pixels.to(self.device)))
            results += zip(names, *self.model.codec.decode(network.greedy(state)), strict=True)
        (self.task.folder / "predictions.json").write_text(json.dumps(results))
