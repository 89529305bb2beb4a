"""Channels last, the layout in which convolutions are fastest on CPUs and GPUs."""

from functools import partial

import torch
from torch import Tensor, nn

#: With fewer input channels in this layout, the fp32 gradient of a strided 1×1 convolution
#: writes past its buffer: https://github.com/uxlfoundation/oneDNN/issues/6035
SAFE_CHANNELS = 16


def use_channels_last(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.to(memory_format=torch.channels_last)
        if isinstance(layer, nn.Conv2d) and _overruns(layer):
            layer.register_forward_pre_hook(partial(_subsample, layer.stride))
            layer.stride = 1, 1


def _overruns(layer: nn.Conv2d) -> bool:
    pointwise = layer.kernel_size == (1, 1) and layer.padding in ((0, 0), "valid")
    return pointwise and max(layer.stride) > 1 and layer.weight.shape[1] < SAFE_CHANNELS


def _subsample(stride: tuple[int, ...], _layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0][..., :: stride[0], :: stride[1]]
