"""Moving pixels along flow. Flow is in pixels, with x in channel 0 and y in channel 1."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

PAIRS_CHECKED_TOGETHER = 10


class Flows(NamedTuple):
    """The flow between neighbouring frames of clips, each (batch, frames - 1, 2, height, width)."""

    #: [t] lies on frame t and points to t + 1.
    forward: Tensor
    #: [t] lies on frame t + 1 and points to t.
    backward: Tensor


def under_flows(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Of (batch, frames, ...), the frames that the forward and the backward flows lie on."""
    return frames[:, :-1], frames[:, 1:]


def positions(like: Tensor) -> Tensor:
    """(2, height, width): each pixel's x and y. In fp32, since bf16 cannot count past 256."""
    rows, columns = (
        torch.arange(side, dtype=torch.float32, device=like.device) for side in like.shape[-2:]
    )
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def sampling_grid(flow: Tensor) -> Tensor:
    """(..., height, width, 2): where a flow points, as `sample` takes it."""
    x, y = (positions(flow) + flow).unbind(-3)
    height, width = flow.shape[-2:]
    return torch.stack([2 * x / max(width - 1, 1) - 1, 2 * y / max(height - 1, 1) - 1], dim=-1)


def sample(images: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    """images: (batch, channels, height, width), read as zero outside."""
    return F.grid_sample(images.float(), grid, mode, align_corners=True)


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """Each pixel takes the value that its flow points to. Both may have a time axis."""
    warped = sample(images.flatten(0, -4), sampling_grid(flow).flatten(0, -4))
    return torch.unflatten(warped, 0, images.shape[:-3])


def consistent(flow: Tensor, opposite: Tensor) -> Tensor:
    """1 where following `flow` and then `opposite` leads back to the start, else 0."""
    back = warp(opposite, flow)
    miss = (flow + back).square().sum(-3, keepdim=True)
    length = (flow.square() + back.square()).sum(-3, keepdim=True)
    return (miss < 0.01 * length + 0.5).float()


class Link(NamedTuple):
    """One step of a sweep: `frame` looks along `flow` at the frame that the sweep just left."""

    frame: int
    flow: Tensor
    grid: Tensor
    trusted: Tensor


def sweeps(flows: Flows) -> Iterator[tuple[int, Iterator[Link]]]:
    """The first frame and the steps of a sweep back in time, then of one forward in time."""
    pairs = flows.forward.shape[1]
    for first, order, (flow, opposite) in (
        (pairs, [(t, t) for t in reversed(range(pairs))], flows),
        (0, [(t + 1, t) for t in range(pairs)], flows[::-1]),
    ):
        yield first, _links(order, flow, opposite)


def _links(order: list[tuple[int, int]], flow: Tensor, opposite: Tensor) -> Iterator[Link]:
    """A few pairs at a time: enough to keep a GPU busy, and few enough for a long video."""
    for start in range(0, len(order), PAIRS_CHECKED_TOGETHER):
        steps = order[start : start + PAIRS_CHECKED_TOGETHER]
        low = min(pair for _, pair in steps)
        along, back = (each[:, low : low + len(steps)] for each in (flow, opposite))
        parts = along, sampling_grid(along), consistent(along, back)
        for frame, pair in steps:
            yield Link(frame, *(part[:, pair - low] for part in parts))
