"""Filling holes without a network: from other frames along flow, and from the holes' borders."""

import torch
import torch.nn.functional as F
from torch import Tensor

from trainers.video_inpainting.flow.warping import Flows, sample, sweeps, under_flows

SMOOTHING_PASSES = 4
#: A pixel can be copied if no more than this share of what it is interpolated from is hole.
HOLE_TOLERANCE = 0.1


def propagate(
    frames: Tensor, masks: Tensor, flows: Flows, interpolation: str
) -> tuple[Tensor, Tensor]:
    """Copy into the holes what other frames show there.

    frames: (batch, time, 3, height, width); masks: the same with one channel, 1 in a hole.
    Returns the frames, zero where nothing was found, and the masks of those places.
    """
    images, holes = list((frames * (1 - masks)).unbind(1)), list(masks.unbind(1))
    for last, links in sweeps(flows):
        for t, _, grid, trusted in links:
            found = holes[t] * trusted * (sample(holes[last], grid) <= HOLE_TOLERANCE)
            images[t] = torch.lerp(images[t], sample(images[last], grid, interpolation), found)
            holes[t] = holes[t] - found
            last = t
    return torch.stack(images, 1), torch.stack(holes, 1)


def fill_from_borders(values: Tensor, masks: Tensor) -> Tensor:
    """Span each hole with a smooth membrane; an image that is all hole becomes zero.

    values: (..., channels, height, width). This solves Laplace's equation roughly, from coarse
    to fine, in a fixed number of steps that run on any device.
    """
    known = values.float().masked_fill(masks > 0, 0).flatten(0, -4)
    return _fill(known, masks.float().flatten(0, -4)).reshape(values.shape)


def _fill(known: Tensor, holes: Tensor) -> Tensor:
    """`known` is zero in the holes."""
    size = known.shape[-2:]
    if max(size) == 1:
        return known
    share = F.avg_pool2d(1 - holes, 2, ceil_mode=True)
    means = F.avg_pool2d(known, 2, ceil_mode=True) / share.clamp(min=1e-6)
    guess = F.interpolate(_fill(means, (share == 0).float()), size, mode="bilinear")
    for _ in range(SMOOTHING_PASSES):
        guess = blur(torch.addcmul(known, guess, holes))
    return torch.addcmul(known, guess, holes)


def blur(images: Tensor) -> Tensor:
    """The mean of 3×3 pixels. On a CPU these sums are five times as fast as pooling."""
    padded = F.pad(images, (1, 1, 1, 1), "replicate")
    rows = (padded[..., :-2, :] + padded[..., 1:-1, :]).add_(padded[..., 2:, :])
    return (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]).div_(9)


def fill_flows(flows: Flows, masks: Tensor) -> Flows:
    """masks: (batch, frames, 1, height, width), of the frames that the flows join."""
    return Flows(*map(fill_from_borders, flows, under_flows(masks)))
