"""How a network that starts from the classical fill corrects it.

Adding values alone is slow to learn, as the network must first learn to carry colours across a
hole. So it can also lean, at each pixel, towards other fills; that holds for any colour.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

#: The fill blurred, and spanned along rows, and along columns.
ALTERNATIVES = 3


def correct(fill: Tensor, outputs: Tensor, holes: Tensor, unfilled: Tensor) -> Tensor:
    """All are (batch, time, channels, height, width); `outputs` has ALTERNATIVES more channels.

    `unfilled` is the part of the holes that was filled from its borders.
    """
    added, leanings = outputs.split([fill.shape[2], ALTERNATIVES], dim=2)
    blurred = F.avg_pool2d(fill.flatten(0, 1), 3, 1, 1, count_include_pad=False).reshape(fill.shape)
    others = blurred, span_rows(blurred, unfilled), span_rows(blurred.mT, unfilled.mT).mT
    for other, leaning in zip(others, leanings.tanh().split(1, dim=2), strict=True):
        added = added + leaning * (other - fill)
    return torch.addcmul(fill, added, holes)


def span_rows(values: Tensor, masks: Tensor) -> Tensor:
    """Join the two sides of each hole by straight lines; at the frame's edge, extend one side."""
    width = values.shape[-1]
    columns, far = torch.arange(width, device=values.device), width**2
    left = torch.where(masks > 0, -far, columns).cummax(-1).values
    right = torch.where(masks > 0, far, columns).flip(-1).cummin(-1).values.flip(-1)
    start, end = (
        values.gather(-1, at.clamp(0, width - 1).expand_as(values)) for at in (left, right)
    )
    return torch.lerp(start, end, (columns - left) / (right - left).clamp(min=1))
