"""From stored pixels to the network's input, for whole batches on the device."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.reid.config import ReidConfig

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ZOOM_TRIES, ERASING_TRIES = 10, 100

Range = tuple[float, float]


class Inputs(nn.Module):
    """Normalises. In training it also crops, mirrors and erases."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: ReidConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("mean", torch.tensor(MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(STD).view(3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        """(batch, height, width, 3) uint8 to (batch, 3, height, width), channels last."""
        config, images = self.config, pixels.permute(0, 3, 1, 2) / 255
        if self.training:
            images = zoom(images) if config.crop == "zoom" else shift(images, config.padding)
        images = (images - self.mean) / self.std
        if self.training and config.erasing:
            # As published: the means of pixels in [0, 1], although these are normalised by now.
            images = erase(images, config.erasing, self.mean)
        return images.contiguous(memory_format=torch.channels_last)


def shift(images: Tensor, padding: int) -> Tensor:
    """Pad with black, crop to the old size at a random place, and mirror half of them."""
    batch, _, height, width = images.shape
    top, left = torch.randint(-padding, padding + 1, (2, batch, 1), device=images.device)
    return _show(images, top, left, height, width, "zeros")


def zoom(images: Tensor) -> Tensor:
    """Enlarge a random part of each image, and mirror half of them."""
    height, width = images.shape[2:]
    # A height of 2 to 3 widths, in a picture of a person that had 2 before it was resized.
    slimness = height / width, 1.5 * height / width
    rows, columns, fits = _random_sizes(images, (0.64, 1), slimness, ZOOM_TRIES, spare=0)
    rows, columns = rows.where(fits, height), columns.where(fits, width)
    return _show(images, _place(rows, height), _place(columns, width), rows, columns, "border")


def erase(images: Tensor, share: float, fill: Tensor) -> Tensor:
    """Zhong et al. 2017: fill a random rectangle in a share of the images."""

    def covered(sizes: Tensor, room: int) -> Tensor:
        offsets = torch.arange(room, device=images.device) - _place(sizes, room)
        return (offsets >= 0) & (offsets < sizes)

    rows, columns, fits = _random_sizes(images, (0.02, 0.4), (0.3, 3.33), ERASING_TRIES, spare=1)
    chosen = fits & (torch.rand_like(rows) < share)
    down, across = covered(rows, images.shape[2]) & chosen, covered(columns, images.shape[3])
    return torch.where(down[:, None, :, None] & across[:, None, None], fill, images)


def _random_sizes(
    images: Tensor, area: Range, slimness: Range, tries: int, spare: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The height and width of each image's first try that fits, and whether any did: (batch, 1)."""
    batch, _, height, width = images.shape
    pixels = torch.empty(batch, tries, device=images.device).uniform_(*area) * (height * width)
    ratios = torch.empty_like(pixels).uniform_(*slimness)
    rows, columns = (pixels * ratios).sqrt().round(), (pixels / ratios).sqrt().round()
    fits = (rows <= height - spare) & (columns <= width - spare)
    first = fits.byte().argmax(1, keepdim=True)
    return rows.gather(1, first), columns.gather(1, first), fits.gather(1, first)


def _place(sizes: Tensor, room: int) -> Tensor:
    return (torch.rand_like(sizes) * (room - sizes + 1)).floor()


def _show(
    images: Tensor,
    top: Tensor,
    left: Tensor,
    rows: Tensor | int,
    columns: Tensor | int,
    outside: str,
) -> Tensor:
    """Resize a box of each image to the whole, mirrored half of the time. Boxes: (batch, 1)."""

    def centres(start: Tensor, size: Tensor | int, room: int) -> Tensor:
        shares = (torch.arange(room, device=images.device) + 0.5) / room
        return (start + shares * size) * (2 / room) - 1

    y, x = centres(top, rows, images.shape[2]), centres(left, columns, images.shape[3])
    x = torch.where(torch.rand_like(x[:, :1]) < 0.5, x.flip(1), x)
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=3)
    return functional.grid_sample(images, grid, padding_mode=outside, align_corners=False)
