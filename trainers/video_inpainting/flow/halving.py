"""Keeping DIS's flow in a quarter of the room, with nothing lost but rounding."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

#: From this width or height on, DIS works at half size and enlarges its result bilinearly.
DIS_HALVES_FROM = 48


@dataclass(frozen=True)
class StoredFlows:
    """Each pair of frames' forward and backward flow, perhaps kept at half size."""

    #: (pairs, 2, 2, height, width) float16
    kept: np.ndarray
    halved: bool

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, pairs: slice) -> np.ndarray:
        kept = self.kept[pairs]
        if not self.halved:
            return kept
        height, width = 2 * kept.shape[-2], 2 * kept.shape[-1]
        flows = np.empty((len(kept), 2, 2, height, width), np.float16)
        # A plane at a time stays in the CPU's cache. Torch converts far faster than NumPy.
        planes = torch.from_numpy(kept.copy()).flatten(0, 2).float().numpy()
        for plane, out in zip(planes, torch.from_numpy(flows).flatten(0, 2), strict=True):
            out.copy_(torch.from_numpy(cv2.resize(plane, (width, height))))
        return flows


def halve(flows: np.ndarray) -> np.ndarray:
    """Undoes bilinear doubling, which puts 3:1 and 1:3 mixtures between each two values."""
    for _ in "rows", "columns":
        inner = 1.5 * flows[..., 1:-1:2, :] - 0.5 * flows[..., 2::2, :]
        flows = np.concatenate([inner, flows[..., -1:, :]], axis=-2).swapaxes(-1, -2)
    return flows
