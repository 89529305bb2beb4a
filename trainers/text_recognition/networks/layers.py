"""Building blocks that several networks share."""

from typing import Any

from torch import Tensor, nn


def conv_norm(inputs: int, outputs: int, kernel: int = 3, **options: Any) -> list[nn.Module]:
    """A convolution and its batch norm. Only 3×3 kernels are padded by default."""
    options.setdefault("padding", int(kernel == 3))
    return [nn.Conv2d(inputs, outputs, kernel, **options), nn.BatchNorm2d(outputs)]


def conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, **options: Any) -> nn.Sequential:
    return nn.Sequential(*conv_norm(inputs, outputs, kernel, **options), nn.ReLU(inplace=True))


def pool_keeping_width() -> nn.Module:
    """Halves the height and adds a column."""
    return nn.MaxPool2d(2, stride=(2, 1), padding=(0, 1))


class Residual(nn.Module):
    def __init__(self, branch: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), nn.Sequential(*shortcut)
        # A deep network that starts as a shallow one learns sooner (Goyal et al. 2017).
        last = [layer for layer in self.branch.modules() if isinstance(layer, nn.BatchNorm2d)][-1]
        nn.init.constant_(last.weight, 0.1)

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.branch(features) + self.shortcut(features)
        return total.relu_()


def residual_blocks(inputs: int, outputs: int, count: int, *, shortcut_bias: bool) -> nn.Sequential:
    """FAN's and SAR's blocks of two 3×3 convolutions."""
    return nn.Sequential(
        *(
            Residual(
                [conv_norm_relu(channels, outputs), *conv_norm(outputs, outputs)],
                conv_norm(channels, outputs, 1, bias=shortcut_bias) if channels != outputs else [],
            )
            for channels in [inputs] + [outputs] * (count - 1)
        )
    )


class AdditiveAttention(nn.Module):
    """Bahdanau et al. 2015, over keys that were projected once for all steps."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query, self.energy = nn.Linear(size, size), nn.Linear(size, 1)

    def forward(self, hidden: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """hidden: (batch, steps, size); keys and values: (batch, positions, any)."""
        energies: Tensor = self.energy((keys[:, None] + self.query(hidden)[:, :, None]).tanh_())
        return energies.squeeze(3).softmax(2) @ values


def positions(features: Tensor) -> Tensor:
    """(batch, channels, height, width) to (batch, positions, channels), row by row."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)
