"""Parts that the networks share."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainers.engine.pretrained import read_tensors
from trainers.fitting import require_fit
from trainers.video_inpainting.flow.warping import positions

#: Channel counts are multiples of this, which is also the size of a deformable offset group.
CHANNEL_GRAIN = 8
TAPS = 9
#: Keeps the size of a signal through a convolution and its leaky ReLU.
CONV_GAIN = 1.3
PUBLISHED_DEVIATION = 0.02


def scaled(width_factor: float, *channels: int) -> list[int]:
    return [CHANNEL_GRAIN * max(1, round(n * width_factor / CHANNEL_GRAIN)) for n in channels]


def conv(inputs: int, outputs: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, groups=groups)


def leaky(slope: float = 0.2) -> nn.LeakyReLU:
    return nn.LeakyReLU(slope, inplace=True)


def two_convs(inputs: int, outputs: int, slope: float = 0.2) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs), leaky(slope), conv(outputs, outputs))


def zero(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


def initialise(network: nn.Module, *, published: bool) -> None:
    """The published deviation suits only the published width, so others go by the fan-in."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear):
            fan_in = layer.weight[0].numel()
            gain = 1 if isinstance(layer, nn.Linear) else CONV_GAIN
            deviation = PUBLISHED_DEVIATION if published else gain / math.sqrt(fan_in)
            nn.init.normal_(layer.weight, std=deviation)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    for layer in network.modules():
        if isinstance(layer, DeformableAlignment) and not published:
            zero(layer.conv_offset[-1])


def load_published(network: nn.Module, path: Path, key: str, what: str) -> None:
    """Fill a network from the file that `config.<key>` names, which may hold more."""
    theirs, ours = read_tensors(path), network.state_dict()
    found = {name: theirs[name] for name in ours if isinstance(theirs.get(name), Tensor)}
    require_fit(ours, found, f"config.{key} should hold {what}")
    network.load_state_dict(found)


def channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


def stack_frames(frames: list[Tensor]) -> Tensor:
    """From a (batch, channels, height, width) for each frame, to all frames, clip after clip."""
    stacked = torch.stack([frame.permute(0, 2, 3, 1) for frame in frames], dim=1)
    return stacked.flatten(0, 1).permute(0, 3, 1, 2)


class UpConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = conv(inputs, outputs)

    def forward(self, images: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            larger = _double(_double(images.permute(0, 2, 3, 1), 1), 2).to(images.dtype)
            larger = larger.permute(0, 3, 1, 2)
        else:
            # Autocast on a GPU would make the largest tensors of the network fp32.
            with torch.autocast("cuda", enabled=False):
                larger = F.interpolate(images, scale_factor=2, mode="bilinear", align_corners=True)
        result: Tensor = self.conv(larger)
        return result


def _double(values: Tensor, dim: int) -> Tensor:
    """Linear interpolation with aligned corners, in a form whose gradient needs no atomic sums."""
    size, after = values.shape[dim], values.ndim - dim - 1
    places = torch.arange(2 * size, device=values.device).view(size, 2, *[1] * after)
    shifts = places * ((size - 1) / (2 * size - 1)) - places // 2
    padded = F.pad(values, (0, 0) * after + (1, 1)).unsqueeze(dim + 1)
    before, own, following = (padded.narrow(dim, start, size) for start in range(3))
    mixed = own * (1 - shifts.abs()) + before * (-shifts).relu() + following * shifts.relu()
    return mixed.flatten(dim, dim + 1)


class DeformableAlignment(nn.Module):
    """A modulated deformable 3×3 convolution (Zhu et al. 2019) that predicts its own offsets.

    It equals `torchvision.ops.deform_conv2d`, but its product runs in mixed precision.
    """

    taps: Tensor

    def __init__(self, inputs: int, outputs: int, conditions: int, reach: float) -> None:
        super().__init__()
        self.reach, self.groups = reach, outputs // CHANNEL_GRAIN
        bound = 1 / math.sqrt(TAPS * inputs)
        self.weight = nn.Parameter(torch.empty(outputs, inputs, 3, 3).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.conv_offset = nn.Sequential(
            *two_convs(conditions, outputs, 0.1),
            leaky(0.1),
            conv(outputs, outputs),
            leaky(0.1),
            conv(outputs, 3 * TAPS * self.groups),
        )
        zero(self.conv_offset[-1])
        taps = positions(torch.empty(3, 3)).flatten(1).T - 1
        self.register_buffer("taps", taps[..., None, None], persistent=False)

    def forward(self, features: Tensor, condition: Tensor, flow: Tensor | None = None) -> Tensor:
        """All are (batch, channels, height, width). The offsets are added to `flow`."""
        batch, _, height, width = features.shape
        predicted = self.conv_offset(condition).contiguous().float()
        offsets, modulation = predicted.split(2 * TAPS * self.groups, dim=1)
        dy, dx = offsets.tanh().view(batch, self.groups, TAPS, 2, height, width).unbind(3)
        centres = positions(features) + (0 if flow is None else flow[:, None, None])
        x, y = (centres + self.taps + 0.5).unbind(-3)
        grid = torch.stack(
            [
                torch.add(x * (2 / width) - 1, dx, alpha=2 * self.reach / width),
                torch.add(y * (2 / height) - 1, dy, alpha=2 * self.reach / height),
            ],
            dim=-1,
        )
        columns = F.grid_sample(
            features.float().reshape(batch * self.groups, -1, height, width),
            grid.view(batch * self.groups, TAPS, height * width, 2),
            align_corners=False,
        )
        columns = columns * modulation.sigmoid().reshape(batch * self.groups, 1, TAPS, -1)
        rows = columns.view(batch, -1, height * width).transpose(1, 2)
        aligned = F.linear(rows, self.weight.flatten(1), self.bias)
        return aligned.view(batch, height, width, -1).permute(0, 3, 1, 2)
