"""Ranking a gallery for each query on the job's device, and scoring the rankings."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainers.config import MAX_INFERENCE_BATCH
from trainers.engine.context import Context
from trainers.errors import JobError
from trainers.files import write_json_lines
from trainers.reid.config import ReidConfig
from trainers.reid.crops import Crops
from trainers.reid.data import Data, Trial
from trainers.reid.distances import Distances, Kissme, SquaredEuclidean, chunks, for_cosine
from trainers.reid.listing import DISTRACTOR
from trainers.reid.metrics import Judge, Labels, Verdicts
from trainers.reid.reranking import Reranked

#: From (images, height, width, 3) uint8 on the device to (images, size) features.
Network = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Retrieval:
    """A network and the config's way of comparing its features."""

    network: Network
    config: ReidConfig
    context: Context

    def batches(self, images: int) -> list[slice]:
        size = min(MAX_INFERENCE_BATCH, self.config.batch_size // self.config.accumulate)
        return [slice(start, start + size) for start in range(0, images, size)]

    def embed_batch(self, pixels: np.ndarray) -> Tensor:
        """On the CPU."""
        features = self.network(torch.from_numpy(pixels).to(self.context.device)).cpu()
        if not features.isfinite().all():
            raise JobError("diverged", "an embedding is not finite; try config.precision fp32")
        return features

    def embed(self, crops: Crops) -> Tensor:
        """On the device. All ranks share the work."""
        features = self.context.spread(self.embed_batch, self.batches(len(crops)), crops.read)
        return torch.cat(features).to(self.context.device)

    def distances(self, query: Tensor, gallery: Tensor, data: Data | None = None) -> Distances:
        """Only KISSME needs `data`."""
        config, transform = self.config, self._transform(data)
        moved = transform(query)
        query, gallery = moved, moved if gallery is query else transform(gallery)
        if not config.rerank:
            return SquaredEuclidean(query, gallery)
        settings = config.rerank_k1, config.rerank_k2, config.rerank_lambda
        return Reranked(query, gallery, *settings, self.context.advance)

    def _transform(self, data: Data | None) -> Callable[[Tensor], Tensor]:
        if self.config.distance == "kissme":
            assert data
            labels = torch.from_numpy(data.labels).to(self.context.device)
            return Kissme(self.embed(data.train), labels)
        return for_cosine if self.config.distance == "cosine" else lambda features: features

    def rank(self, trial: Trial, data: Data) -> tuple[Distances, Verdicts]:
        query = self.embed(trial.query)
        gallery = query if trial.gallery is trial.query else self.embed(trial.gallery)
        distances = self.distances(query, gallery, data)
        judge = Judge(*_labels(trial, self.context.device))
        parts = chunks(len(query), len(gallery))
        verdicts = self.context.spread(lambda part: judge(part, distances(part)), parts)
        return distances, Verdicts.joined(verdicts)


def _labels(trial: Trial, device: torch.device) -> tuple[Labels, Labels]:
    """Of the queries and of the gallery."""

    def numbered(names: list[str | None]) -> tuple[Tensor, ...]:
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        joined = torch.tensor([numbers[name] for name in names], device=device)
        return joined[: len(trial.query)], joined[len(trial.query) :]

    query, gallery = trial.query.entries, trial.gallery.entries
    # Distractors match nothing, not even each other.
    sought = [None if entry.identity == DISTRACTOR else entry.identity for entry in query]
    identities = numbered([*sought, *(entry.identity for entry in gallery)])
    cameras = numbered([entry.view for entry in query + gallery])
    return Labels(identities[0], cameras[0]), Labels(identities[1], cameras[1])


def write_results(folder: Path, trial: Trial, verdicts: Verdicts) -> None:
    (folder / "cmc.json").write_text(json.dumps(verdicts.curves()))
    scored = zip(verdicts.first_match.tolist(), verdicts.ap.tolist(), strict=True)
    rows = (
        entry._asdict() | {"first_match": rank or None, "ap": ap if rank else None}
        for entry, (rank, ap) in zip(trial.query.entries, scored, strict=True)
    )
    write_json_lines(folder / "results.jsonl", rows)
