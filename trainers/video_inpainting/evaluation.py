"""Scoring completed flow and inpainted frames by the published protocol."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainers.engine.frechet import frechet_distance
from trainers.engine.trainer import Scores
from trainers.files import write_json_lines
from trainers.video_inpainting.config import LONGEST_SHOT
from trainers.video_inpainting.data import Shot
from trainers.video_inpainting.media.masks import dilated
from trainers.video_inpainting.metrics import endpoint_errors, psnr, ssim
from trainers.video_inpainting.streaming import Frame, Settings


def protocol(interpolation: str) -> Settings:
    """A shot is worked on whole."""
    return Settings(
        propagation_length=LONGEST_SHOT,
        subvideo_length=LONGEST_SHOT,
        neighbor_length=20,
        ref_stride=10,
        interpolation=interpolation,
        whole_bytes=False,
    )


def load_frames(shot: Shot, dilation: int, device: torch.device) -> list[Frame]:
    masks = np.stack([dilated(mask, dilation) for mask in shot.holes()])
    flows = np.concatenate([shot.flows[:1], shot.flows[:]])
    arrays = (torch.from_numpy(each).to(device) for each in (shot.pixels.copy(), masks, flows))
    return list(map(Frame, *arrays))


@dataclass
class Measured:
    """Of one shot."""

    #: Each score of each frame, or of each flow.
    values: dict[str, np.ndarray] = field(default_factory=dict)
    #: For each of those values, whether its frame has a hole.
    holed: dict[str, np.ndarray] = field(default_factory=dict)
    #: What I3D sees in the true and in the inpainted shot.
    features: tuple[np.ndarray, np.ndarray] | None = None

    def add(self, name: str, values: Iterable[Tensor], masks: Iterable[Tensor]) -> None:
        self.values[name] = torch.stack(list(values)).double().cpu().numpy()
        self.holed[name] = torch.stack([mask.any() for mask in masks]).bool().cpu().numpy()

    def add_flows(self, completed: list[Frame], truth: list[Frame]) -> None:
        errors: list[Tensor] = []
        masks: list[Tensor] = []
        for before, frame, true in zip(completed, completed[1:], truth[1:], strict=False):
            errors += endpoint_errors(frame.flows, true.flows)
            masks += before.mask, frame.mask
        # Completed flow is the true one outside the holes.
        in_holes = (e.sum() / m.sum().clamp(min=1) for e, m in zip(errors, masks, strict=True))
        self.add("epe", (error.mean() for error in errors), masks)
        self.add("hole_epe", in_holes, masks)

    def add_frames(self, painted: list[Tensor], truth: list[Frame]) -> None:
        pixels, masks = [frame.pixels for frame in truth], [frame.mask for frame in truth]
        self.add("psnr", map(psnr, painted, pixels), masks)
        self.add("ssim", map(ssim, painted, pixels), masks)
        self.add("hole_psnr", map(psnr, painted, pixels, masks), masks)


def summarise(shots: list[Measured]) -> Scores:
    """Means over all frames that have a hole: the others are right whatever the model."""
    scores: Scores = {}
    for name in shots[0].values:
        values = np.concatenate([shot.values[name] for shot in shots])
        holed = np.concatenate([shot.holed[name] for shot in shots])
        scores[name] = float((values[holed] if holed.any() else values).mean())
    if len(features := [shot.features for shot in shots if shot.features]) > 1:
        scores["vfid"] = frechet_distance(*map(np.stack, zip(*features, strict=True)))
    return scores


def write_scores(file: Path, shots: list[Shot], measured: list[Measured]) -> None:
    places = (
        {"video": str(s.stored.video), "first_frame": s.frames.start, "frames": len(s.frames)}
        for s in shots
    )
    rows = zip(places, measured, strict=True)
    write_json_lines(file, ({**place, **summarise([each])} for place, each in rows))
