"""LPIPS 0.1 on VGG-16 (Zhang et al. 2018)."""

from importlib.metadata import distribution
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from trainers.engine.pretrained import read_tensors
from trainers.video_inpainting.networks.layers import channels_last, conv, load_published

#: Each of VGG-16's stages: its channels and its convolutions.
STAGES = (64, 2), (128, 2), (256, 3), (512, 3), (512, 3)
#: The learnt weights of the channels come with torchmetrics. Its own LPIPS downloads VGG from
#: a fixed address, and checks its input's range on the host.
HEADS = "torchmetrics/functional/image/lpips_models/vgg.pth"


class Lpips(nn.Module):
    shift: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.features, inputs = nn.Sequential(), 3
        for channels, depth in STAGES:
            for _ in range(depth):
                self.features.extend([conv(inputs, channels), nn.ReLU(inplace=True)])
                inputs = channels
            self.features.append(nn.MaxPool2d(2))
        heads = read_tensors(Path(str(distribution("torchmetrics").locate_file(HEADS))))
        self.heads = nn.ParameterList(heads[f"lin{n}.model.1.weight"] for n in range(len(STAGES)))
        self.register_buffer("shift", torch.tensor([-0.030, -0.088, -0.188]).view(3, 1, 1))
        self.register_buffer("scale", torch.tensor([0.458, 0.448, 0.450]).view(3, 1, 1))

    @classmethod
    def read(cls, vgg: Path) -> Self:
        network = cls()
        load_published(nn.ModuleDict({"features": network.features}), vgg, "vgg_weights", "VGG-16")
        return network

    def _describe(self, frames: Tensor) -> list[Tensor]:
        maps, described = channels_last((frames.flatten(0, -4) - self.shift) / self.scale), []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                exact = maps.float()
                described.append(exact * (exact.square().sum(1, keepdim=True) + 1e-20).rsqrt())
            if len(described) < len(STAGES):
                maps = layer(maps)
        return described

    def forward(self, frames: Tensor, truth: Tensor) -> Tensor:
        """The mean distance between frames, (..., 3, height, width) in [-1, 1]."""
        pairs = zip(self.heads, self._describe(frames), self._describe(truth), strict=True)
        return torch.stack([(head * (a - b).square()).sum(1).mean() for head, a, b in pairs]).sum()
