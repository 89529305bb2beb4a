"""Scores of one frame. Images are (height, width, RGB) in [0, 255]."""

import torch
import torch.nn.functional as F
from torch import Tensor

#: What a frame without any error scores, so that a mean stays finite.
HIGHEST_PSNR = 100
SSIM_WINDOW = 65
C1, C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2


def psnr(image: Tensor, truth: Tensor, mask: Tensor | None = None) -> Tensor:
    """Over the whole image, or where `mask`, (height, width), is 1."""
    errors = (image.double() - truth.double()).square().mean(-1)
    mean = errors.mean() if mask is None else (errors * mask).sum() / mask.sum().clamp(min=1)
    return (10 * (255**2 / mean).log10()).clamp(max=HIGHEST_PSNR)


def ssim(image: Tensor, truth: Tensor) -> Tensor:
    """With the uniform window of the inpainting literature, which shrinks to fit a small image."""
    side = min(SSIM_WINDOW, *image.shape[:2])
    x, y = image.double().permute(2, 0, 1), truth.double().permute(2, 0, 1)
    sums = F.pad(torch.stack([x, y, x * x + y * y, x * y]), (1, 0, 1, 0)).cumsum(-1)
    sums = (sums[..., side:] - sums[..., :-side]).cumsum(-2)
    mean_x, mean_y, squares, products = (sums[..., side:, :] - sums[..., :-side, :]) / side**2
    unbiased = side**2 / (side**2 - 1)
    product, square = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * product + C1) / (square + C1)
    structure = (2 * unbiased * (products - product) + C2) / (unbiased * (squares - square) + C2)
    score: Tensor = (luminance * structure).mean()
    return score


def endpoint_errors(flow: Tensor, truth: Tensor) -> Tensor:
    """From (..., 2, height, width) to each pixel's distance, (..., height, width)."""
    return torch.hypot(*(flow.float() - truth.float()).unbind(-3))
