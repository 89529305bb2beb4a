"""Random changes to whole batches, on the device."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

ERODE, DILATE, NOISE, BLUR, EMBOSS, SHARPEN, WAVE, AFFINE, NOTHING = range(9)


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


def _gaussian(sigma: float) -> list[float]:
    weights = [math.exp(-(offset**2) / (2 * sigma**2)) for offset in (-1, 0, 1)]
    return [weight / sum(weights) for weight in weights]


def _filters() -> Tensor:
    """(kinds, 16, 5, 5): each kind's equally likely filters. Most kinds filter nothing."""

    def centred(kernel: Tensor) -> Tensor:
        return functional.pad(kernel, [(5 - len(kernel)) // 2] * 4)

    filters = centred(torch.ones(1, 1)).repeat(NOTHING + 1, 16, 1, 1)
    # With sigma 0, OpenCV takes binomial weights.
    narrow = [[1 / 4, 2 / 4, 1 / 4], *map(_gaussian, range(1, 8))]
    wide = [[1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16]] * len(narrow)
    for at, weights in enumerate(map(torch.tensor, narrow + wide)):
        filters[BLUR, at] = centred(weights.outer(weights))
    filters[EMBOSS] = centred(torch.tensor([[-2.0, -1, 0], [-1, 1, 1], [0, 1, 2]]))
    filters[SHARPEN] = centred(torch.tensor([[-1.0, -1, -1], [-1, 9, -1], [-1, -1, -1]]))
    return filters


class Distortions(nn.Module):
    """The toolbox's augmentation: a share of the crops each get one of eight distortions.

    Every crop passes through every stage, which does nothing to those of another kind. That keeps
    shapes fixed.
    """

    filters: Tensor

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.register_buffer("filters", _filters(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """images: (batch, channels, height, width) in [-1, 1]."""
        draws = torch.rand(len(images), device=images.device)
        return self.distort(images, (draws * (NOTHING / self.share)).clamp(max=NOTHING).long())

    def distort(self, images: Tensor, kinds: Tensor) -> Tensor:
        kind = kinds.view(-1, 1, 1, 1)
        with torch.autocast(images.device.type, enabled=False):
            images = _morph(images, kind)
            images = self._filter(images, kinds)
            images = torch.where((kind == WAVE) | (kind == AFFINE), _warp(images, kind), images)
            return _speckle(images, kind).clamp(-1, 1)

    def _filter(self, images: Tensor, kinds: Tensor) -> Tensor:
        variants = torch.randint_like(kinds, self.filters.shape[1])
        # Crops take the place of channels, so that each has a filter of its own.
        padded = functional.pad(images, [2] * 4, "reflect").transpose(0, 1)
        filters = self.filters[kinds, variants][:, None]
        return functional.conv2d(padded, filters, groups=len(kinds)).transpose(0, 1)


def _morph(images: Tensor, kind: Tensor) -> Tensor:
    """The least or the greatest of each 2×2 window."""
    sign = 1 - 2 * (kind == ERODE)
    padded = functional.pad(images * sign, (1, 0, 1, 0), "replicate")
    rows = torch.maximum(padded[:, :, 1:], padded[:, :, :-1])
    return torch.where(kind <= DILATE, torch.maximum(rows[..., 1:], rows[..., :-1]) * sign, images)


def _speckle(images: Tensor, kind: Tensor) -> Tensor:
    share = (0.004 + 0.006 * torch.rand(kind.shape, device=kind.device)) * (kind == NOISE)
    draws = torch.rand_like(images[:, :1])
    return images.masked_fill(draws < share, 1).masked_fill(draws < share / 2, -1)


def _warp(images: Tensor, kind: Tensor) -> Tensor:
    """A wave, or else a slight turn and shear, shrunk to fit. Black comes in at the edges."""
    batch, _, height, width = images.shape
    device, is_wave = images.device, kind[:, 0] == WAVE
    amplitude, turn, shear_x, shear_y = torch.rand(4, batch, 1, 1, device=device) * 2 - 1
    columns = torch.arange(width, device=device)
    x = columns + (1 - width) / 2
    y = (torch.arange(height, device=device) + (1 - height) / 2)[:, None]
    wave = ((3 + 2 * amplitude) * (columns * (math.pi / 180)).sin()).trunc() * is_wave
    # At these angles a turn is two opposite shears.
    turn = turn * math.radians(0.5)
    slant, tilt = (0.05 * shear_x + turn) * ~is_wave, (0.05 * shear_y - turn) * ~is_wave
    x, y = x * (1 + slant.abs() * height / width), y * (1 + tilt.abs() * width / height)
    grid = torch.stack([(x + slant * y) * (2 / width), (y + tilt * x + wave) * (2 / height)], 3)
    return functional.grid_sample(images + 1, grid, "bicubic", align_corners=False) - 1
