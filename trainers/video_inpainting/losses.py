"""The losses of both stages. Tensors are (batch, time, channels, height, width)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from trainers.engine.ranks import total
from trainers.video_inpainting.config import AdversarialLoss
from trainers.video_inpainting.flow.warping import warp

LUMA = 0.299, 0.587, 0.110
HOLE_EDGE_WEIGHT = 5


def _mean(summed: Tensor, count: Tensor) -> Tensor:
    """Over all ranks; 0 if there is nothing to count."""
    summed, count = total(torch.stack([summed, count]))
    return summed / count.clamp(min=1)


def masked_mean(values: Tensor, masks: Tensor) -> Tensor:
    return _mean((values * masks).sum(), masks.sum()) / values.shape[2]


def hole_and_valid(predicted: Tensor, truth: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    errors = (predicted - truth).abs()
    return masked_mean(errors, masks), masked_mean(errors, 1 - masks)


def _in_line(images: Tensor) -> Tensor:
    """All pixels in one row, with zeros around each image, so that neighbours are slices of it."""
    return F.pad(images, (1, 1, 1, 1)).flatten()


def _steps(images: Tensor) -> tuple[int, int, int, int]:
    """How far along that row a pixel's neighbours lie: right, below, and the two diagonals."""
    row = images.shape[-1] + 2
    return 1, row, row - 1, row + 1


def smoothness(flow: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Of the first and of the second order, each summed over the flow's two channels."""
    line, steps = _in_line(flow), _steps(flow)
    start, length = max(steps), len(line) - 2 * max(steps)
    own, weights = (
        each.narrow(0, start, length) for each in (line, _in_line(masks.expand_as(flow)))
    )
    ahead, behind = (
        torch.stack([line.narrow(0, start + way * step, length) for step in steps])
        for way in (1, -1)
    )

    def charbonnier(differences: Tensor) -> Tensor:
        # The power 0.45, in the form that is vectorised.
        penalty = (0.45 * (differences.square() + 1e-6).log()).exp()
        return 2 * (penalty.sum(0) * weights).sum() / (len(differences) * flow.numel())

    return charbonnier(ahead[:2] - own), charbonnier(ahead + behind - 2 * own)


def census(flow: Tensor, truth: Tensor, masks: Tensor, frames: Tensor, targets: Tensor) -> Tensor:
    """How unlike `frames` the `targets` look when fetched along `flow` (Meister et al. 2018).

    Places where even the true flow finds another colour are occluded, and count less. A pair of
    neighbours differs alike from either side, so it is compared once and weighed for both.
    """
    confidence = (-50 * (frames - warp(targets, truth)).abs().sum(2, keepdim=True) ** 2).exp()
    distance = F.mse_loss(_ternary(warp(targets, flow)), _ternary(frames), reduction="none")
    weights = torch.add(*_pairs(confidence * masks))
    return _mean((distance / (0.1 + distance) * weights).sum(), masks.sum())


def _pairs(images: Tensor) -> tuple[Tensor, Tensor]:
    """(pixels,) and (4, pixels): each, and half of its neighbours."""
    line, steps = _in_line(images), _steps(images)
    length = len(line) - max(steps)
    return line[:length], torch.stack([line.narrow(0, step, length) for step in steps])


def _ternary(frames: Tensor) -> Tensor:
    red, green, blue = frames.unbind(2)
    contrast = torch.sub(*_pairs(255 * (LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue)))
    return contrast * (0.81 + contrast.square()).rsqrt()


def balanced_bce(predicted: Tensor, edges: Tensor) -> Tensor:
    """Edges weigh as much as the rest of each image. As published, probabilities act as logits."""
    share = edges.mean((2, 3, 4), keepdim=True)
    return F.binary_cross_entropy_with_logits(predicted, edges, torch.lerp(share, 1 - share, edges))


def edge_loss(predicted: Tensor, edges: Tensor, masks: Tensor) -> Tensor:
    in_holes = balanced_bce(torch.lerp(edges, predicted, masks), edges)
    return balanced_bce(predicted, edges) + HOLE_EDGE_WEIGHT * in_holes


class Adversarial(NamedTuple):
    """Losses on a discriminator's raw scores."""

    kind: AdversarialLoss

    def generator(self, scores: Tensor) -> Tensor:
        return -scores.mean() if self.kind == "hinge" else self.real(scores)

    def real(self, scores: Tensor) -> Tensor:
        if self.kind == "hinge":
            return (1 - scores).relu().mean()
        if self.kind == "nsgan":
            return F.softplus(-scores).mean()
        # As published, least squares see the scores through a sigmoid too.
        return (1 - scores.sigmoid()).square().mean()

    def fake(self, scores: Tensor) -> Tensor:
        return self.real(-scores)
