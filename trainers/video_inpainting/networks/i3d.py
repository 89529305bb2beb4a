"""Inception I3D (Carreira and Zisserman 2017), whose features VFID compares."""

from collections import OrderedDict
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainers.video_inpainting.networks.layers import load_published

Triple = tuple[int, int, int]
#: Inception v1's modules: the channels of branch 0, of 1 and 2 in their two layers, and of 3.
MIXED = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}
#: The kernel and stride of the pooling before a module.
POOLS: dict[str, tuple[Triple, Triple]] = {
    "3b": ((1, 3, 3), (1, 2, 2)),
    "4b": ((3, 3, 3), (2, 2, 2)),
    "5b": ((2, 2, 2), (2, 2, 2)),
}


def _pad_same(volume: Tensor, kernel: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """As TensorFlow pads, which the weights were trained in."""
    padding: list[int] = []
    for size, reach, step in zip(volume.shape[2:], kernel, stride, strict=True):
        needed = max(reach - (size % step or step), 0)
        padding = [needed // 2, needed - needed // 2, *padding]
    return F.pad(volume, padding)


class Pool(nn.Module):
    def __init__(self, kernel: Triple, stride: Triple) -> None:
        super().__init__()
        self.shape = kernel, stride

    def forward(self, volume: Tensor) -> Tensor:
        return F.max_pool3d(_pad_same(volume, *self.shape), *self.shape)


class Unit(nn.Module):
    """Normalises by the video's own statistics, because published VFID figures do."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, bias=False)
        # For one video that is batch norm, and it also takes a map of a single value.
        self.bn = nn.GroupNorm(outputs, outputs, eps=1e-3)

    def forward(self, volume: Tensor) -> Tensor:
        maps = self.conv3d(_pad_same(volume, self.conv3d.kernel_size, self.conv3d.stride))
        bn = self.bn
        return torch.group_norm(maps, bn.num_groups, bn.weight, bn.bias, bn.eps).relu()


class Mixed(nn.Module):
    def __init__(self, inputs: int, channels: tuple[int, ...]) -> None:
        super().__init__()
        first, narrow1, second, narrow2, third, fourth = channels
        self.outputs = first + second + third + fourth
        self.b0 = Unit(inputs, first)
        self.b1a, self.b1b = Unit(inputs, narrow1), Unit(narrow1, second, 3)
        self.b2a, self.b2b = Unit(inputs, narrow2), Unit(narrow2, third, 3)
        self.b3a, self.b3b = Pool((3, 3, 3), (1, 1, 1)), Unit(inputs, fourth)

    def forward(self, volume: Tensor) -> Tensor:
        pairs = (self.b1a, self.b1b), (self.b2a, self.b2b), (self.b3a, self.b3b)
        return torch.cat([self.b0(volume), *(b(a(volume)) for a, b in pairs)], dim=1)


class I3d(nn.Sequential):
    def __init__(self) -> None:
        layers: OrderedDict[str, nn.Module] = OrderedDict(
            Conv3d_1a_7x7=Unit(3, 64, 7, 2),
            pool_2b=Pool((1, 3, 3), (1, 2, 2)),
            Conv3d_2b_1x1=Unit(64, 64),
            Conv3d_2c_3x3=Unit(64, 192, 3),
        )
        inputs = 192
        for name, channels in MIXED.items():
            if name in POOLS:
                layers[f"pool_{name}"] = Pool(*POOLS[name])
            layers[f"Mixed_{name}"] = module = Mixed(inputs, channels)
            inputs = module.outputs
        super().__init__(layers)

    @classmethod
    def read(cls, weights: Path) -> Self:
        network = cls()
        load_published(
            network, weights, "i3d_weights", "Inception I3D, as i3d_rgb_imagenet.pt does"
        )
        return network

    def describe(self, pixels: Tensor) -> np.ndarray:
        """From (time, height, width, RGB) in [0, 255] to 1,024 numbers."""
        volume = pixels.to(torch.uint8).permute(3, 0, 1, 2)[None] / 255
        features: np.ndarray = self(volume).float().mean((0, 2, 3, 4)).cpu().numpy()
        return features
