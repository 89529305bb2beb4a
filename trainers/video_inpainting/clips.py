"""Drawing training clips from shots, and turning them into the networks' tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainers.engine.batches import Batch
from trainers.video_inpainting.config import ClipConfig
from trainers.video_inpainting.data import Shot
from trainers.video_inpainting.flow.warping import Flows
from trainers.video_inpainting.media.blobs import random_masks


def draw_batch(
    shots: Sequence[Shot], generators: Sequence[np.random.Generator], config: ClipConfig
) -> Batch:
    batch: dict[str, np.ndarray] = {}
    for index, (shot, rng) in enumerate(zip(shots, generators, strict=True)):
        for name, array in _draw_clip(shot, rng, config).items():
            if not index:  # Whole, so that a batch beyond all memory fails at its first clip.
                batch[name] = np.empty((len(shots), *array.shape), array.dtype)
            batch[name][index] = array
    return {name: torch.from_numpy(array) for name, array in batch.items()}


def _draw_clip(shot: Shot, rng: np.random.Generator, config: ClipConfig) -> dict[str, np.ndarray]:
    """Consecutive frames and then references, perhaps played backwards, perhaps mirrored."""
    count, length = len(shot.frames), config.local_frames
    start = int(rng.integers(count - length + 1))
    local = list(range(start, start + length))
    others = [frame for frame in range(count) if frame not in local]
    references = sorted(rng.choice(others, config.clip_frames - length, replace=False))
    flows = shot.flows[start : start + length - 1]
    if rng.random() < 0.5:
        local, flows = local[::-1], flows[::-1, ::-1]
    pixels = shot.pixels[local + references]
    if rng.random() < 0.5:
        pixels, flows = pixels[:, :, ::-1], flows[..., ::-1].copy()
        np.negative(flows[:, :, 0], out=flows[:, :, 0])
    masks = random_masks(local + references, config.image_height, config.image_width, rng)
    return {"pixels": pixels, "masks": masks, "flows": flows}


def normalise(pixels: Tensor) -> Tensor:
    """From (..., height, width, RGB) bytes to (..., 3, height, width) in [-1, 1]."""
    return pixels.movedim(-1, -3).contiguous() / 255 * 2 - 1


def to_bytes(frames: Tensor) -> Tensor:
    """The reverse of `normalise`. It rounds down, as the published evaluation does."""
    return ((frames.movedim(-3, -1).clamp(-1, 1) + 1) / 2 * 255).to(torch.uint8)


class Clips(NamedTuple):
    #: (batch, time, 3, height, width), in [-1, 1]
    frames: Tensor
    #: (batch, time, 1, height, width), 1 in a hole
    masks: Tensor
    #: Between the consecutive frames, which come first.
    flows: Flows

    @classmethod
    def of(cls, batch: Batch) -> "Clips":
        flows = Flows(*batch["flows"].float().unbind(2))
        return cls(normalise(batch["pixels"]), batch["masks"][:, :, None].float(), flows)
