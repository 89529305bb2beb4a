"""Training, scoring and using a text recogniser."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from trainers.config import Split
from trainers.engine.batches import Batch, Draws, Keys, shuffled
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.images import decode
from trainers.engine.trainer import Facts, Media, Prepared, Scores, Trainer, Update
from trainers.files import walk_images
from trainers.text_recognition.augmentation import jitter
from trainers.text_recognition.codec import CtcCodec
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.data import Splits, label_policy, prepare_splits, resize_for
from trainers.text_recognition.losses import ctc_losses
from trainers.text_recognition.metrics import score_texts
from trainers.text_recognition.networks import Crnn
from trainers.text_recognition.preprocessing import normalise

PREVIEW_CROPS = 10


class TextRecognition(Trainer[TextRecognitionConfig, Splits]):
    @classmethod
    def prepare(cls, config: TextRecognitionConfig, context: Context) -> Prepared[Splits]:
        return prepare_splits(config, context)

    def __init__(self, config: TextRecognitionConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        self.codec = CtcCodec(facts["charset"])
        self.network = Crnn(config, self.codec.classes)

    def compilable(self) -> Sequence[nn.Module]:
        return [self.network.backbone]

    def load_weights(self, weights: Weights) -> list[str]:
        """With another charset, characters that both have keep their rows."""
        earlier = CtcCodec(weights.about["facts"]["charset"]).ids
        shared = {0: 0} | {i: earlier[c] for c, i in self.codec.ids.items() if c in earlier}
        tensors = dict(weights.tensors)
        for name, ours in self.saved_tensors().items():
            if ".classifier." in name and tensors[name].shape[1:] == ours.shape[1:]:
                rows = ours.cpu().clone()
                rows[list(shared)] = tensors[name][list(shared.values())]
                tensors[name] = rows
        self.restore(tensors)
        new = "".join(c for c in self.codec.charset if c not in earlier)
        return [f"{len(new)} characters are new and start untrained: {new[:200]!r}"] if new else []

    def plan(self, epoch: int, rng: np.random.Generator) -> np.ndarray:
        return shuffled(len(self.data["train"]), self.config.batch_size, rng)

    @cached_property
    def _targets(self) -> np.ndarray:
        return self.codec.encode(self.data["train"].labels)

    def load(self, keys: Keys, draws: Draws) -> Batch:
        crops = self.data["train"]
        pixels, targets = crops.pixels[crops.rows[keys]], self._targets[keys]
        return {"pixels": torch.from_numpy(pixels), "targets": torch.from_numpy(targets)}

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        images = normalise(batch["pixels"])
        if self.config.jitter:
            images = jitter(images, self.config.jitter)
        loss = ctc_losses(self.network(images), batch["targets"]).mean()
        update("main", loss)
        return {"loss": loss}

    @property
    def _inference_batch(self) -> int:
        return max(1, 2 * self.config.batch_size // self.config.accumulate)

    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        crops, objection = self.data[split], label_policy(self.config, self.facts)
        # A label that the network cannot spell counts in the scores, but has no loss.
        spellable = ["" if objection(label) else label for label in crops.labels]

        def load(part: slice) -> Batch:
            pixels, targets = crops.pixels[crops.rows[part]], self.codec.encode(spellable[part])
            return {"pixels": torch.from_numpy(pixels), "targets": torch.from_numpy(targets)}

        predictions, loss = [], 0.0
        for _, batch in context.batches(len(crops), self._inference_batch, load):
            logits = self.network(normalise(batch["pixels"]))
            predictions += self.codec.decode(logits)[0]
            losses = ctc_losses(logits, batch["targets"])
            loss += float(losses.masked_fill(batch["targets"][:, 0] == 0, 0).sum())
        counted = sum(map(bool, spellable))
        scores: Scores = {"loss": loss / counted} if counted else {}
        texts = score_texts(predictions, crops.labels, self.config.protocol)
        return {**scores, **texts, "protocol": self.config.protocol}

    def _read(self, pixels: np.ndarray, device: torch.device) -> tuple[list[str], list[float]]:
        return self.codec.decode(self.network(normalise(torch.from_numpy(pixels).to(device))))

    def predict(self, context: Context, folder: Path) -> Scores:
        root, resize = context.dataset, resize_for(self.config, self.facts["image_width"])
        names, size = list(walk_images(root)), self._inference_batch
        chunks = [names[start : start + size] for start in range(0, len(names), size)]
        decoded = context.each(lambda chunk: decode([f"{root}/{n}" for n in chunk], resize), chunks)
        source, written = context.report.source("images"), 0
        # A file name that is not Unicode is written as a JSON escape.
        with open(
            folder / "predictions.jsonl", "w", encoding="utf-8", errors="backslashreplace"
        ) as out:
            for chunk, (pixels, errors) in zip(chunks, decoded, strict=True):
                answers = zip(chunk, *self._read(pixels, context.device), strict=True)
                for index, (name, text, confidence) in enumerate(answers):
                    if index in errors:
                        source.skip("unreadable", f"{name}: {errors[index]}")
                        continue
                    answer = {"file": name, "text": text, "confidence": confidence}
                    out.write(json.dumps(answer, ensure_ascii=False) + "\n")
                    written += 1
        source.use(written)
        return {"predictions": written, "skipped": len(names) - written}

    def preview(self, context: Context) -> Mapping[str, Media]:
        crops = self.data.get("validation") or self.data["train"]
        crops = crops.take(
            np.linspace(0, len(crops) - 1, min(PREVIEW_CROPS, len(crops)), dtype=int)
        )
        pixels = crops.pixels[crops.rows]
        answers = zip(crops.labels, *self._read(pixels, context.device), strict=True)
        lines = [f"{truth}\t{text}\t{confidence:.3f}\n" for truth, text, confidence in answers]
        stacked = np.concatenate(list(pixels))
        return {
            "crops": Image.fromarray(stacked[..., 0] if self.config.channels == 1 else stacked),
            "readings": "truth\tprediction\tconfidence\n" + "".join(lines),
        }
