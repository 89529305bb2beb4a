"""The small inception of open-reid, which is trained from scratch."""

import torch
from torch import Tensor, nn


def _units(inputs: int, outputs: int, *kernels: int, stride: int = 1) -> nn.Sequential:
    """A convolution, batch norm and ReLU for each kernel size. The last one has the stride."""
    layers = nn.Sequential()
    for number, kernel in enumerate(kernels, 1):
        step = stride if number == len(kernels) else 1
        convolution = nn.Conv2d(inputs, outputs, kernel, step, kernel // 2, bias=False)
        nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
        layers.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
        inputs = outputs
    return layers


class Branches(nn.ModuleList):
    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([branch(maps) for branch in self], dim=1)


def _mixing_block(inputs: int, width: int) -> Branches:
    """Gives 4 × width channels."""
    pooled = nn.Sequential(nn.AvgPool2d(3, 1, 1), _units(inputs, width, 1))
    return Branches(
        [*(_units(inputs, width, *kernels) for kernels in ((1, 3), (1, 3, 3), (1,))), pooled]
    )


def _halving_block(inputs: int, width: int) -> Branches:
    """Gives inputs + 2 × width channels."""
    strided = (_units(inputs, width, *kernels, stride=2) for kernels in ((1, 3), (1, 3, 3)))
    return Branches([*strided, nn.MaxPool2d(3, 2, 1)])


def inception(width_factor: float) -> tuple[nn.Sequential, int]:
    """The trunk, and the channels of its feature map."""
    channels, *widths = (round(width * width_factor) for width in (32, 64, 128, 256))
    trunk = nn.Sequential(_units(3, channels, 3, 3, 3), nn.MaxPool2d(2, padding=1))
    for width in widths:
        trunk.extend([_mixing_block(channels, width), _halving_block(4 * width, width)])
        channels = 6 * width
    return trunk, channels
