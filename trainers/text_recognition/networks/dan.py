"""DAN (Wang et al. 2020): convolutions place every step's attention, whatever was read before."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from trainers.engine.gru import Gru
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.networks.layers import Residual, conv_norm, conv_norm_relu, positions
from trainers.text_recognition.networks.recogniser import AttentionRecogniser

#: Channels, blocks and stride.
STAGES = ((32, 3, 2), (64, 4, 1), (128, 6, 2), (256, 6, 1), (512, 3, 1))
#: Of the alignment's way down. The map is 8 high and at least 16 wide.
STRIDES = ((1, 2), (2, 2), (2, 2), (2, 2))


def _stage(inputs: int, outputs: int, blocks: int, stride: int) -> nn.Module:
    def branch(inputs: int, stride: int) -> list[nn.Module]:
        return [
            conv_norm_relu(inputs, outputs, 1, bias=False),
            conv_norm_relu(outputs, outputs, stride=stride, bias=False),
        ]

    return nn.Sequential(
        Residual(branch(inputs, stride), conv_norm(inputs, outputs, 1, stride=stride, bias=False)),
        *(Residual(branch(outputs, 1), []) for _ in range(blocks - 1)),
    )


def _undo(inputs: int, outputs: int, stride: tuple[int, int]) -> nn.Module:
    rows, columns = stride
    return nn.ConvTranspose2d(
        inputs, outputs, (rows**2, columns**2), stride, (rows - 1, columns - 1)
    )


class Backbone(nn.Module):
    def __init__(self, config: TextRecognitionConfig) -> None:
        super().__init__()
        channels = config.scaled(32)
        self.stem = conv_norm_relu(config.channels, channels, bias=False)
        self.stages = nn.ModuleList()
        for width, blocks, stride in STAGES:
            inputs, channels = channels, config.scaled(width)
            self.stages.append(_stage(inputs, channels, blocks, stride))

    def forward(self, images: Tensor) -> list[Tensor]:
        """The outputs of the first, third and fifth stage."""
        outputs = [self.stem(images)]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        return outputs[1::2]


class Alignment(nn.Module):
    """A U-shaped network that draws one attention map for each step."""

    def __init__(self, config: TextRecognitionConfig, steps: int) -> None:
        super().__init__()
        c32, c128, c512 = map(config.scaled, (32, 128, 512))
        self.merge_fine = conv_norm_relu(c32, c128, stride=2)
        self.merge_middle = conv_norm_relu(c128, c512)
        self.down = nn.ModuleList(conv_norm_relu(c512, c512, stride=each) for each in STRIDES)
        self.up = nn.ModuleList(
            nn.Sequential(_undo(c512, c512, each), nn.BatchNorm2d(c512), nn.ReLU(inplace=True))
            for each in reversed(STRIDES[1:])
        )
        self.maps = _undo(c512, steps, STRIDES[0])

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        """(batch, steps, channels): the coarse features under each map."""
        levels = [self.merge_middle(self.merge_fine(fine) + middle) + coarse]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        features = levels.pop()
        for layer in self.up:
            features = layer(features) + levels.pop()
        # Sigmoids over their sum, in a form that holds when all of them underflow.
        maps = nn.functional.logsigmoid(self.maps(features).flatten(2).float()).softmax(2)
        return maps @ positions(coarse)


class DanState(NamedTuple):
    #: Those of the steps still to come.
    glimpses: Tensor
    hidden: Tensor | None


class Dan(AttentionRecogniser[DanState]):
    CLASS_AXES: ClassVar[dict[str, int]] = AttentionRecogniser.CLASS_AXES | {"gru.weight_ih_l0": 1}

    def __init__(self, config: TextRecognitionConfig, charset: str) -> None:
        super().__init__(config, charset)
        c256, c512 = config.scaled(256), config.scaled(512)
        self.backbone = Backbone(config)
        self.alignment = Alignment(config, self.max_steps)
        self.context = nn.LSTM(c512, c256, batch_first=True, bidirectional=True)
        self.gru = Gru(2 * c256 + self.codec.classes, c512)
        self.classifier = nn.Linear(c512, self.codec.classes)

    def compilable(self) -> list[nn.Module]:
        return [self.backbone, self.alignment]

    def encode(self, images: Tensor) -> DanState:
        glimpses = self.alignment(*self.backbone(images))
        return DanState(self.dropout(self.context(glimpses)[0]), None)

    def decode(self, state: DanState, tokens: Tensor) -> tuple[Tensor, DanState]:
        now, later = state.glimpses.tensor_split([tokens.shape[1]], 1)
        outputs, hidden = self.gru(torch.cat([now, self.one_hot(tokens, now)], 2), state.hidden)
        return self.classifier(self.dropout(outputs)), DanState(later, hidden)
