"""The losses of the evaluator's two stages."""

import torch
from torch import Tensor

SPARSITY = SMOOTHNESS = 0.001
MARGIN = 10


def movement_loss(motion: Tensor, movements: Tensor, rebuilt: Tensor) -> Tensor:
    movements = movements.float()
    return (
        (rebuilt - motion).abs().mean()
        + SPARSITY * movements.abs().mean()
        + SMOOTHNESS * movements.diff(dim=1).abs().mean()
    )


def contrastive_loss(texts: Tensor, motions: Tensor) -> Tensor:
    """Both (batch, width). It takes all false pairs, where Guo et al. draw one a caption."""
    # The norm's gradient is 0 at 0, where that of a square root is not finite.
    distances: Tensor = torch.linalg.vector_norm(texts[:, None] - motions, dim=-1)
    false = 1 - torch.eye(len(texts), device=texts.device)
    too_near: Tensor = (MARGIN - distances).relu().square() * false
    return distances.diagonal().square().mean() + too_near.sum() / false.sum().clamp(min=1)
