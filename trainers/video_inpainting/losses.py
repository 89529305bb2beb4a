"""The losses of both stages. Tensors are (batch, time, channels, height, width)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from trainers.engine.ranks import total
from trainers.video_inpainting.config import AdversarialLoss
from trainers.video_inpainting.flow.warping import warp

#: The directions of the smoothness terms, as (x, y). The first order has only the first two.
DIRECTIONS = (1, 0), (0, 1), (1, 1), (1, -1)
LUMA = 0.299, 0.587, 0.110
HOLE_EDGE_WEIGHT = 5


def masked_mean(values: Tensor, masks: Tensor) -> Tensor:
    """Over the masked places of all ranks; 0 if there are none."""
    summed, count = total(torch.stack([(values * masks).sum(), masks.sum()]))
    mean: Tensor = summed / (values.shape[2] * count.clamp(min=1))
    return mean


def hole_and_valid(predicted: Tensor, truth: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    errors = (predicted - truth).abs()
    return masked_mean(errors, masks), masked_mean(errors, 1 - masks)


def _neighbours(images: Tensor) -> dict[tuple[int, int], Tensor]:
    """Each pixel's 3×3 patch by (x, y) offset, with zeros outside the image."""
    padded, (height, width) = F.pad(images, (1, 1, 1, 1)), images.shape[-2:]
    return {
        (x - 1, y - 1): padded[..., y : y + height, x : x + width]
        for y in range(3)
        for x in range(3)
    }


def smoothness(flow: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Of the first and of the second order, each summed over the flow's two channels."""
    near = _neighbours(flow)
    first = [flow - near[offset] for offset in DIRECTIONS[:2]]
    second = [near[x, y] + near[-x, -y] - 2 * flow for x, y in DIRECTIONS]

    def charbonnier(differences: list[Tensor]) -> Tensor:
        # The power 0.45, in the form that is vectorised.
        penalty = (0.45 * (torch.stack(differences).square() + 1e-6).log()).exp()
        return 2 * (penalty * masks).mean()

    return charbonnier(first), charbonnier(second)


def census(flow: Tensor, truth: Tensor, masks: Tensor, frames: Tensor, targets: Tensor) -> Tensor:
    """How unlike `frames` the `targets` look when fetched along `flow` (Meister et al. 2018).

    Places where even the true flow finds another colour are occluded, and count less.
    """
    confidence = (-50 * (frames - warp(targets, truth)).abs().sum(2, keepdim=True) ** 2).exp()
    distance = (_ternary(frames) - _ternary(warp(targets, flow))).square()
    return masked_mean((distance / (0.1 + distance)).sum(2, keepdim=True) * confidence, masks)


def _ternary(frames: Tensor) -> Tensor:
    red, green, blue = frames.split(1, dim=2)
    grey = 255 * (LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue)
    contrast = torch.cat([near for at, near in _neighbours(grey).items() if any(at)], 2) - grey
    return torch.mul(contrast, (0.81 + contrast.square()).rsqrt())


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
