"""Embeddings for a folder of images, and matches for those in its query folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainers.engine.images import decode_all
from trainers.engine.trainer import Scores
from trainers.errors import DataError
from trainers.files import walk_images, write_json_lines
from trainers.reid.crops import Resize
from trainers.reid.distances import chunks, nearest
from trainers.reid.evaluation import Retrieval
from trainers.reid.layout import find_search
from trainers.reid.requirements import require_plain_distance


def predict(retrieval: Retrieval, folder: Path) -> Scores:
    """Files are named relative to the dataset."""
    dataset = retrieval.context.dataset
    names = list(walk_images(dataset))
    files, features = _embed(names, retrieval)
    np.save(folder / "embeddings.npy", features.numpy())
    write_json_lines(folder / "embeddings.jsonl", ({"file": file} for file in files))
    counts: Scores = {"embeddings": len(files), "skipped": len(names) - len(files)}

    if search := find_search(dataset):
        query, gallery = (_rows_under(each, files) for each in search)
        rows = _matches(files, features, query, gallery, retrieval)
        counts["queries"] = write_json_lines(folder / "matches.jsonl", rows)
    return counts


def _embed(names: list[str], retrieval: Retrieval) -> tuple[list[str], Tensor]:
    """The files that could be read, and their features."""
    context, dataset = retrieval.context, retrieval.context.dataset
    source, resize = context.report.source("images"), Resize(*retrieval.config.image_size)
    batches = [names[part] for part in retrieval.batches(len(names))]
    decoded = decode_all(
        lambda at: f"{dataset}/{names[at]}", len(names), resize, context, len(batches[0])
    )
    files, features = [], []
    for batch, (pixels, errors) in zip(batches, decoded, strict=True):
        for at, why in errors.items():
            source.skip("unreadable", f"{batch[at]}: {why}")
        readable = [at for at in range(len(batch)) if at not in errors]
        files += [batch[at] for at in readable]
        features.append(retrieval.embed_batch(pixels)[readable])
    source.use(len(files))
    return files, torch.cat(features)


def _rows_under(folder: Path, files: list[str]) -> slice:
    """A folder's files are neighbours in the list."""
    prefix = f"{folder}/"
    rows = [row for row, file in enumerate(files) if file.startswith(prefix)]
    if not rows:
        raise DataError(f"{prefix} holds no readable image")
    return slice(rows[0], rows[-1] + 1)


def _matches(
    files: list[str], features: Tensor, query: slice, gallery: slice, retrieval: Retrieval
) -> Iterator[dict[str, Any]]:
    candidates, found = files[gallery], closest(features[query], features[gallery], retrieval)
    for file, ranked in zip(files[query], found, strict=True):
        matches = [{"file": candidates[at], "distance": value} for at, value in ranked]
        yield {"file": file, "matches": matches}


def closest(
    query: Tensor, gallery: Tensor, retrieval: Retrieval
) -> Iterator[list[tuple[int, float]]]:
    """For each query, its nearest rows of the gallery with their distances."""
    context = retrieval.context
    require_plain_distance(retrieval.config)
    distances = retrieval.distances(query.to(context.device), gallery.to(context.device))
    for part in chunks(len(query), len(gallery)):
        context.advance(part.start, len(query))
        rows = distances(part)
        best = nearest(rows, retrieval.config.matches)
        for columns, values in zip(best.tolist(), rows.gather(1, best).tolist(), strict=True):
            yield list(zip(columns, values, strict=True))
