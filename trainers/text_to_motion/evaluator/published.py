"""Recognising the published evaluator's files, without torch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainers.errors import DataError
from trainers.tensor_files import tensor_names
from trainers.text_to_motion.published import files_of

NETWORKS = "movement_encoder", "motion_encoder", "text_encoder"
SETTINGS = {"width": 512, "feat_bias": 25, "movement_for": None}
NEEDED = (
    "upload one archive with text_mot_match/model/finest.tar, GloVe's our_vab_data.npy and "
    "our_vab_idx.pkl, and the evaluator's own mean.npy and std.npy"
)


@dataclass(frozen=True)
class Glove:
    vectors: Path
    rows: Path


@dataclass(frozen=True)
class Published:
    checkpoint: Path
    glove: Glove
    #: Each pair of a mean's and a deviation's file. They may be for either skeleton.
    statistics: list[tuple[Path, Path]]


def find_glove(path: Path) -> Glove | None:
    named = {file.name.lower(): file for file in files_of(path)}
    vectors, rows = named.get("our_vab_data.npy"), named.get("our_vab_idx.pkl")
    return Glove(vectors, rows) if vectors and rows else None


def find_published(path: Path) -> Published | None:
    files = files_of(path)
    archives = [file for file in files if file == path or file.suffix == ".tar"]
    checkpoints = [file for file in archives if tensor_names(file).issuperset(NETWORKS)]
    if not checkpoints:
        return None
    checkpoints = [file for file in checkpoints if file.name == "finest.tar"] or checkpoints
    if len(checkpoints) > 1:
        listed = ", ".join(str(each.relative_to(path)) for each in checkpoints)
        raise DataError(f"there are several evaluators ({listed}); upload one at a time")
    if (glove := find_glove(path)) is None:
        raise DataError(f"the evaluator comes without its word vectors; {NEEDED}")
    placed = {(file.parent, file.name.lower()): file for file in files}
    statistics = [
        (mean, std)
        for (folder, name), mean in placed.items()
        if re.fullmatch(r"(\w+_)?mean\.npy", name)
        if (std := placed.get((folder, name.replace("mean.npy", "std.npy"))))
    ]
    if not statistics:
        raise DataError(f"the evaluator comes without its mean and deviation; {NEEDED}")
    return Published(checkpoints[0], glove, statistics)


def recognise(path: Path) -> dict[str, Any] | None:
    return dict(SETTINGS) if find_published(path) else None
