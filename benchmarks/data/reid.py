"""Re-identification in plain PyTorch."""

import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from benchmarks.data.peer import Peer
from trainers.engine.trainer import Scores


class Reid(Peer):
    trainer_name, samples, score = "reid", 160, "mAP"
    training: ClassVar = {"batch_size": 16}
    scoring: ClassVar = {"batch_size": 64}

    @staticmethod
    def write_inputs(dataset: Path, scale: int) -> tuple[Path, dict[str, Any]]:
        (inputs := dataset.with_suffix(".search")).mkdir()
        (dataset / "query").rename(inputs / "query")
        (dataset / "bounding_box_test").rename(inputs / "gallery")
        return inputs, {}

    def batches(self, files: list[Path]) -> DataLoader[Any]:
        def read(file: Path) -> np.ndarray:
            size = self.config.image_size[::-1]
            return np.array(Image.open(file).convert("RGB").resize(size, Image.Resampling.BILINEAR))

        return self.loader(read, files, 64)

    def embed(self, folder: str) -> tuple[list[Path], Tensor]:
        files = sorted((self.dataset / folder).glob("*.jpg"))
        embed = self.model.embed
        return files, torch.cat([embed(pixels.to(self.device)) for pixels in self.batches(files)])

    def prepare(self) -> Any:
        files = sorted(self.dataset.rglob("*.jpg"))
        return torch.cat(list(self.batches(files))), [file.name for file in files]

    def evaluate(self) -> Scores:
        (asked, query), (known, gallery) = self.embed("query"), self.embed("bounding_box_test")
        rankings = torch.cdist(query, gallery).argsort(1).cpu().numpy()
        identities, cameras = np.array(list(map(_labels, known))).T
        precisions, firsts = [], []
        for (identity, camera), ranking in zip(map(_labels, asked), rankings, strict=True):
            same = identities[ranking] == identity
            ranks = np.flatnonzero(same[~same | (cameras[ranking] != camera)]) + 1
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
            firsts.append(ranks[0])
        return {"mAP": float(np.mean(precisions)), "rank1": firsts.count(1) / len(firsts)}

    def predict(self) -> None:
        (asked, query), (known, gallery) = self.embed("query"), self.embed("gallery")
        np.save(self.task.folder / "embeddings.npy", torch.cat([query, gallery]).cpu().numpy())
        distances, best = torch.cdist(query, gallery).topk(10, largest=False)
        matches = {
            file.name: [(known[at].name, value) for at, value in zip(row, values, strict=True)]
            for file, row, values in zip(asked, best.tolist(), distances.tolist(), strict=True)
        }
        (self.task.folder / "matches.json").write_text(json.dumps(matches))


def _labels(file: Path) -> tuple[int, int]:
    identity, camera, *_ = file.name.split("_")
    return int(identity), int(camera[1])
