"""From a feature map to the embedding."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.reid.config import ReidConfig

TRIPLET_SIZE = 128


class Features(NamedTuple):
    """Both are (batch, size)."""

    #: Before the head's batch norm: a BNNeck measures triplets and centres here.
    raw: Tensor
    embedding: Tensor


def average(maps: Tensor) -> Tensor:
    return maps.mean((2, 3), dtype=torch.float32)


def generalised_mean(maps: Tensor) -> Tensor:
    """Radenović et al. 2018, with the power 3."""
    return maps.float().pow(3).mean((2, 3)).clamp(min=1e-18).pow(1 / 3)


#: From (batch, channels, height, width) to (batch, channels) in float32.
POOLINGS = {"average": average, "gem": generalised_mean}


class UnitLength(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return functional.normalize(features)


def faint_linear(inputs: int, outputs: int, *, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=0.001)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Head(nn.Module):
    def __init__(self, config: ReidConfig, channels: int) -> None:
        super().__init__()
        self.size = config.head_features or channels
        self.reduce: nn.Module = nn.Identity()
        if config.head_features:
            self.reduce = linear = faint_linear(channels, self.size)
            if config.pretrained:
                nn.init.kaiming_normal_(linear.weight, mode="fan_out")

        self.neck = nn.Sequential()
        if config.head_features or config.loss == "strong":
            self.neck.append(norm := nn.BatchNorm1d(self.size))
            norm.bias.requires_grad_(config.loss != "strong")
        if config.loss == "oim":
            self.neck.append(UnitLength())
        elif config.head_features and config.loss != "strong":
            self.neck.append(nn.ReLU())
        self.neck.append(nn.Dropout(config.head_dropout))
        if config.loss == "triplet":
            self.neck.append(faint_linear(self.size, TRIPLET_SIZE))
            self.size = TRIPLET_SIZE

    def forward(self, pooled: Tensor) -> Features:
        raw = self.reduce(pooled)
        return Features(raw, self.neck(raw))
