"""A clip's features: reading them, their scaling for a network, and the joints' positions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, Self

import numpy as np

from trainers.errors import DataError
from trainers.files import shown
from trainers.text_to_motion.skeletons import SKELETONS, WIDTHS, Skeleton

#: The groups of columns that `feat_bias` magnifies.
BIASED = "turn", "step", "height", "contacts"


def map_array(file: Path) -> np.ndarray | None:
    """The numbers in a .npy file, or None if it is something else. Unpickles nothing."""
    try:
        array = np.lib.format.open_memmap(file, "r")
    except (ValueError, OverflowError, TokenError):
        return None
    return np.asarray(array) if array.dtype.kind in "fiu" else None


@dataclass(frozen=True)
class Scaling:
    """A network sees (features - mean) / std."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def of(cls, facts: dict[str, Any]) -> Self:
        return cls(np.array(facts["mean"], np.float32), np.array(facts["std"], np.float32))

    @classmethod
    def read(cls, mean_file: Path, std_file: Path) -> Self:
        mean, std = _read_row(mean_file), _read_row(std_file)
        if len(mean) != len(std):
            raise DataError(f"{shown(mean_file)} and {shown(std_file)} differ in length")
        if (std <= 0).any():
            raise DataError(
                f"{shown(std_file)} has {std.min():g} in column {std.argmin()}, "
                "but features are divided by it, so it must be above 0"
            )
        return cls(mean, std)

    @classmethod
    def measure(cls, motions: Iterable[np.ndarray], skeleton: Skeleton) -> Self:
        """As HumanML3D does: the columns of a group share their mean deviation."""
        frames, (sums, squares) = 0, np.zeros((2, skeleton.features))
        for motion in motions:
            exact = motion.astype(np.float64)
            frames += len(exact)
            sums += exact.sum(0)
            squares += np.square(exact).sum(0)
        mean = sums / frames
        std = np.sqrt(np.maximum(squares / frames - np.square(mean), 0))
        for name, group in skeleton.columns.items():
            std[group] = std[group].mean()
            # Of a constant column, rounding leaves a trace of its mean.
            if std[group.start] <= 1e-6 * np.abs(mean[group]).max():
                raise DataError(
                    f"the {name} columns ({group.start} to {group.stop - 1}) never change in the "
                    "training clips, so they cannot be scaled; add Mean.npy and Std.npy"
                )
        return cls(mean.astype(np.float32), std.astype(np.float32))

    @property
    def skeleton(self) -> Skeleton:
        return SKELETONS[len(self.mean)]

    def biased(self, feat_bias: float) -> "Scaling":
        std = self.std.copy()
        for name in BIASED:
            std[self.skeleton.columns[name]] /= feat_bias
        return Scaling(self.mean, std)

    def as_facts(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "std": self.std.tolist()}

    def normalise(self, motions: Sequence[np.ndarray], frames: int) -> np.ndarray:
        """(motions, frames, features), with zeros after each motion's end."""
        batch = np.zeros((len(motions), frames, len(self.mean)), np.float32)
        for row, motion in zip(batch, motions, strict=True):
            real = row[: len(motion)]
            np.subtract(motion, self.mean, out=real)
            real /= self.std
        return batch

    def restore(self, normalised: np.ndarray) -> np.ndarray:
        features: np.ndarray = normalised * self.std + self.mean
        return features


def _read_row(file: Path) -> np.ndarray:
    row = map_array(file)
    if row is None or row.size not in SKELETONS or not np.isfinite(row).all():
        raise DataError(f"{shown(file)} should hold {WIDTHS} finite numbers")
    return row.astype(np.float32).ravel()


def joint_positions(features: np.ndarray) -> np.ndarray:
    """(frames, joints, xyz) from a clip's features, which are not normalised."""
    columns, exact = SKELETONS[features.shape[1]].columns, features.astype(np.float64)
    # Points on the ground are complex numbers x + iz, which a product turns.
    turns, steps = exact[:-1, columns["turn"]], exact[:-1, columns["step"]]
    heading = np.exp(2j * np.cumulative_sum(turns[:, 0], include_initial=True))
    root = np.cumulative_sum(heading[1:] * (steps[:, 0] + 1j * steps[:, 1]), include_initial=True)

    local = np.pad(exact[:, columns["positions"]], [(0, 0), (3, 0)]).reshape(len(exact), -1, 3)
    local[:, :1, 1] = exact[:, columns["height"]]
    ground = root[:, None] + heading[:, None] * (local[..., 0] + 1j * local[..., 2])
    return np.stack([ground.real, local[..., 1], ground.imag], axis=-1).astype(np.float32)
