"""How a network that starts from the classical fill corrects it.

Adding values alone is slow to learn, as the network must first learn to carry colours across a
hole. So it can also lean, at each pixel, towards other fills; that holds for any colour.
"""

import torch
from torch import Tensor

from trainers.video_inpainting.filling import blur

#: The fill blurred, and spanned along rows, and along columns.
ALTERNATIVES = 3
#: Where the side of a hole lies that runs out of the frame.
FAR = 2**24


def correct(fill: Tensor, outputs: Tensor, holes: Tensor, unfilled: Tensor) -> Tensor:
    """All are (frames, channels, height, width); `outputs` has ALTERNATIVES more channels.

    `unfilled` is the part of the holes that was filled from its borders.
    """
    added, leanings = outputs.contiguous().float().split([fill.shape[1], ALTERNATIVES], dim=1)
    blurred = blur(fill)
    others = blurred, span_rows(blurred, unfilled), span_rows(blurred.mT, unfilled.mT).mT
    for other, leaning in zip(others, leanings.tanh().split(1, dim=1), strict=True):
        added = added + leaning * (other - fill)
    return torch.addcmul(fill, added, holes)


def span_rows(values: Tensor, masks: Tensor) -> Tensor:
    """Join the two sides of each hole by straight lines; at the frame's edge, extend one side."""
    width = values.shape[-1]
    columns = torch.arange(width, device=values.device)
    left = torch.where(masks > 0, -FAR, columns).cummax(-1).values
    right = torch.where(masks > 0, FAR, columns).flip(-1).cummin(-1).values.flip(-1)
    start, end = (
        values.gather(-1, at.clamp(0, width - 1).expand_as(values)) for at in (left, right)
    )
    return torch.lerp(start, end, (columns - left) / (right - left).clamp(min=1))
