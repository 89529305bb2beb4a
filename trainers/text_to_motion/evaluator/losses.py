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
    """Both (batch, width). The mean over all false pairs, of which Guo et al. draw one a caption."""
    # The norm's gradient is 0 at 0, where that of a square root is not finite.
    distances = torch.linalg.vector_norm(texts[:, None] - motions, dim=-1)
    false = 1 - torch.eye(len(texts), device=texts.device)
    too_near = (MARGIN - distances).relu().square()
    return distances.diagonal().square().mean() + (too_near * false).sum() / false.sum().clamp(
        min=1
    )
