"""Random changes to whole batches, on the device."""

import torch
from torch import Tensor
from torch.nn import functional


def jitter(images: Tensor, strength: float) -> Tensor:
    """Vary how each crop was cut out and lit. images: (batch, channels, height, width) in [-1, 1].

    Sideways the view mostly widens, so that no character is pushed out of it.
    """
    batch, _, height, width = images.shape
    draws = (torch.rand(8, batch, device=images.device) * 2 - 1) * strength
    widen, heighten, slant, tilt, across, down, contrast, brightness = draws
    aspect = height / width
    margin = 0.25 * aspect * widen.abs()
    x_row = 1 + margin, 0.15 * aspect * slant, (margin + 0.05 * aspect) * across
    y_row = 0.06 * tilt, 1.03 + 0.13 * heighten, 0.08 * down
    transform = torch.stack([*x_row, *y_row], dim=1).view(batch, 2, 3, 1, 1)
    # Not affine_grid: autocast would round its coordinates to 8 bits.
    x = torch.linspace(1 / width - 1, 1 - 1 / width, width, device=images.device)
    y = torch.linspace(1 / height - 1, 1 - 1 / height, height, device=images.device)[:, None]
    grid = (transform[:, :, 0] * x + transform[:, :, 2] + transform[:, :, 1] * y).permute(
        0, 2, 3, 1
    )
    moved = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    gain, offset = (0.4 * contrast).exp(), 0.2 * brightness
    return torch.addcmul(offset.view(-1, 1, 1, 1), moved, gain.view(-1, 1, 1, 1))
