"""FAN (Cheng et al. 2017) without its focusing branch: a ResNet and attention over columns."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.networks.layers import (
    AdditiveAttention,
    conv_norm_relu,
    pool_keeping_width,
    positions,
    residual_blocks,
)
from trainers.text_recognition.networks.recogniser import AttentionRecogniser


class FanState(NamedTuple):
    frames: Tensor
    keys: Tensor
    hidden: Tensor
    cell: Tensor


class Fan(AttentionRecogniser[FanState]):
    CLASS_AXES: ClassVar[dict[str, int]] = AttentionRecogniser.CLASS_AXES | {"lstm.weight_ih": 1}

    def __init__(self, config: TextRecognitionConfig, charset: str) -> None:
        super().__init__(config, charset)
        c32, c64, c128, c256, c512 = map(config.scaled, (32, 64, 128, 256, 512))
        self.backbone = nn.Sequential(
            conv_norm_relu(config.channels, c32, bias=False),
            conv_norm_relu(c32, c64, bias=False),
            nn.MaxPool2d(2),
            residual_blocks(c64, c128, 2, shortcut_bias=False),
            conv_norm_relu(c128, c128, bias=False),
            nn.MaxPool2d(2),
            residual_blocks(c128, c256, 3, shortcut_bias=False),
            conv_norm_relu(c256, c256, bias=False),
            pool_keeping_width(),
            residual_blocks(c256, c512, 6, shortcut_bias=False),
            conv_norm_relu(c512, c512, bias=False),
            residual_blocks(c512, c512, 4, shortcut_bias=False),
            conv_norm_relu(c512, c512, 2, stride=(2, 1), padding=(0, 1), bias=False),
            conv_norm_relu(c512, c512, 2, bias=False),
        )
        self.keys = nn.Linear(c512, c256)
        self.attention = AdditiveAttention(c256)
        self.lstm = nn.LSTMCell(c512 + self.codec.classes, c256)
        self.classifier = nn.Linear(c256, self.codec.classes)

    def encode(self, images: Tensor) -> FanState:
        frames = self.dropout(positions(self.backbone(images)))
        start = frames.new_zeros(frames.shape[0], self.lstm.hidden_size)
        return FanState(frames, self.keys(frames), start, start)

    def decode(self, state: FanState, tokens: Tensor) -> tuple[Tensor, FanState]:
        frames, keys, hidden, cell = state
        outputs = []
        # Each glimpse depends on the step before, so no fused call can run this loop.
        for previous in self.one_hot(tokens, frames).unbind(1):
            glimpse = self.attention(hidden[:, None], keys, frames).squeeze(1)
            hidden, cell = self.lstm(torch.cat([glimpse, previous], 1), (hidden, cell))
            outputs.append(hidden)
        return self.classifier(torch.stack(outputs, 1)), FanState(frames, keys, hidden, cell)
