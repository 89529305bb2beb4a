"""Training, scoring and using a text recogniser."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from trainers.config import Split
from trainers.engine.batches import Batch, Draws, Keys, shuffled
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.export import Export
from trainers.engine.images import decode_all
from trainers.engine.ranks import total
from trainers.engine.trainer import Facts, Media, Prepared, Scores, Trainer, Update
from trainers.files import walk_images, write_json_lines
from trainers.text_recognition.augmentation import Distortions, jitter
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.data import Data, prepare_data
from trainers.text_recognition.evaluation import read_crops
from trainers.text_recognition.export import export
from trainers.text_recognition.metrics import score_batch
from trainers.text_recognition.networks import NETWORKS
from trainers.text_recognition.policy import Policy
from trainers.text_recognition.preprocessing import Resize, normalise

PREVIEW_CROPS = 10
#: Targets are padded to one of this many lengths, since each needs a CUDA graph of its own.
TARGET_LENGTHS = 4
CHARACTERS_SHOWN = 200


class TextRecognition(Trainer[TextRecognitionConfig, Data]):
    graphable = True

    @classmethod
    def prepare(cls, config: TextRecognitionConfig, context: Context) -> Prepared[Data]:
        return prepare_data(config, context)

    @classmethod
    def stays_plain(cls, config: TextRecognitionConfig) -> bool:
        """The other networks' gradients on that path have been compared with fp32's on a GPU."""
        return config.network == "grcnn"

    def __init__(self, config: TextRecognitionConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        self.network = NETWORKS[config.network](config, facts["charset"])
        self.distortions = Distortions(config.distort) if config.distort else None
        self.codec = self.network.codec
        self.policy, self.resize = Policy(config, facts), Resize.of(config, facts)

    def compilable(self) -> Sequence[nn.Module]:
        return self.network.compilable()

    def load_weights(self, weights: Weights) -> list[str]:
        """With another charset, characters that both have keep their rows."""
        ours, theirs = self.codec, type(self.codec)(weights.about["facts"]["charset"])
        shared = {special: special for special in range(ours.specials)}
        shared |= {ours.ids[c]: theirs.ids[c] for c in ours.charset if c in theirs.ids}
        tensors, resized = dict(weights.tensors), []
        for name, axis in self.network.CLASS_AXES.items():
            key = f"network.{name}"
            if key not in tensors:
                continue
            fresh = self.get_parameter(key).detach().cpu().clone()
            new, old = fresh.movedim(axis, 0), tensors[key].movedim(axis, 0)
            # A decoder's input weights have the picture's features before the classes.
            features = len(new) - ours.classes
            if old.shape == (features + theirs.classes, *new.shape[1:]):
                new[:features] = old[:features]
                new[features:][list(shared)] = old[features:][list(shared.values())]
                tensors[key] = fresh
                resized.append(name)
        self.restore(tensors)
        notes = []
        if added := "".join(c for c in ours.charset if c not in theirs.ids):
            notes.append(
                f"{len(added)} characters are new and start untrained in {', '.join(resized)}: "
                f"{added[:CHARACTERS_SHOWN]!r}"
            )
        if gone := "".join(c for c in theirs.charset if c not in ours.ids):
            notes.append(f"{len(gone)} characters are dropped: {gone[:CHARACTERS_SHOWN]!r}")
        return notes

    def plan(self, epoch: int, rng: np.random.Generator) -> Sequence[Keys] | np.ndarray:
        if self.data.mixture:
            return self.data.mixture.plan(epoch)
        return shuffled(len(self.data.splits["train"]), self.config.batch_size, rng)

    def load(self, keys: Keys, draws: Draws) -> Batch:
        pixels, labels = self.data.splits["train"].draw(keys, draws.uniform())
        texts, room = list(map(self.policy.target, labels)), self.data.longest
        # The parts of an accumulated batch would multiply the number of shapes.
        if self.config.accumulate == 1:
            grain = math.ceil(room / TARGET_LENGTHS)
            room = min(room, math.ceil(max(map(len, texts)) / grain) * grain)
        targets = self.codec.encode(texts, room)
        return {"pixels": torch.from_numpy(pixels), "targets": torch.from_numpy(targets)}

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        images, targets, codec = normalise(batch["pixels"]), batch["targets"], self.codec
        if self.distortions:
            images = self.distortions(images)
        if self.config.jitter:
            images = jitter(images, self.config.jitter)
        logits = self.network(images, targets)
        losses, weights = codec.losses(logits, targets)
        loss = total(losses.sum()) / total(weights.sum())
        update("main", loss)
        guess = codec.spelling(codec.best_path(logits.detach()))
        return {"loss": loss, **score_batch(guess, codec.truth(targets))}

    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        crops = self.data.splits[split]
        readings = read_crops(
            self.network, crops, self.policy, self.config.inference_batch, context
        )
        scores = readings.scores(crops, self.config.protocol)
        if folder:
            readings.write(folder, crops, self.config.protocol)
        return scores

    def read(self, pixels: np.ndarray, device: torch.device) -> tuple[list[str], list[float]]:
        state = self.network.encode(normalise(torch.from_numpy(pixels).to(device)))
        return self.codec.decode(self.network.greedy(state))

    def predict(self, context: Context, folder: Path) -> Scores:
        root, source = context.dataset, context.report.source("images")
        names, size = list(walk_images(root)), self.config.inference_batch
        chunks = [names[start : start + size] for start in range(0, len(names), size)]

        def answers() -> Iterator[dict[str, Any]]:
            decoded = decode_all(
                lambda at: f"{root}/{names[at]}", len(names), self.resize, context, size
            )
            for chunk, (pixels, errors) in zip(chunks, decoded, strict=True):
                read = zip(chunk, *self.read(pixels, context.device), strict=True)
                for at, (name, text, confidence) in enumerate(read):
                    if at in errors:
                        source.skip("unreadable", f"{name}: {errors[at]}")
                    else:
                        yield {"file": name, "text": text, "confidence": confidence}

        source.use(write_json_lines(folder / "predictions.jsonl", answers()))
        return {"predictions": source.used, "skipped": len(names) - source.used}

    def export(self) -> Export:
        return export(self.network, self.resize)

    def preview(self, context: Context) -> Mapping[str, Media]:
        crops = self.data.splits.get("validation") or self.data.splits["train"]
        spread = np.linspace(0, len(crops) - 1, min(PREVIEW_CROPS, len(crops)), dtype=int)
        pixels, labels, _ = crops.read(spread)
        if not labels:
            return {}
        read = zip(map(self.policy.truth, labels), *self.read(pixels, context.device), strict=True)
        lines = [f"{truth}\t{text}\t{confidence:.3f}\n" for truth, text, confidence in read]
        stacked = np.concatenate(list(pixels))
        return {
            "crops": Image.fromarray(stacked[..., 0] if self.config.channels == 1 else stacked),
            "readings": "truth\tprediction\tconfidence\n" + "".join(lines),
        }
