"""The temporal PatchGAN discriminator (Chang et al. 2019), and its variant for single frames."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from trainers.video_inpainting.networks.layers import initialise, leaky, scaled


class Discriminator(nn.Module):
    def __init__(self, kind: str = "3d", width_factor: float = 1) -> None:
        super().__init__()
        depth = 3 if kind == "3d" else 1
        kernel, stride, padding = (depth, 5, 5), (1, 2, 2), (depth // 2, 2, 2)
        channels = [3, *scaled(width_factor, 32, 64, 128, 128, 128)]
        self.conv = nn.Sequential()
        for inputs, outputs in pairwise(channels):
            # The published 3-D network pads its first layer less.
            pad = 1 if kind == "3d" and not self.conv else padding
            self.conv.extend([nn.Conv3d(inputs, outputs, kernel, stride, pad, bias=False), leaky()])
        self.conv.append(nn.Conv3d(channels[-1], channels[-1], kernel, stride, padding))
        initialise(self, published=width_factor >= 1)
        for layer in list(self.conv)[:-1:2]:
            nn.utils.spectral_norm(layer)

    def forward(self, frames: Tensor) -> Tensor:
        """From (batch, time, 3, height, width) to scores, (batch, time, channels, ...)."""
        volume = frames.transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)
        scores: Tensor = self.conv(volume)
        return scores.transpose(1, 2).float()
