"""SAR (Li et al. 2019): a ResNet and attention over its two-dimensional map."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.networks.layers import (
    AdditiveAttention,
    conv_norm_relu,
    positions,
    residual_blocks,
)
from trainers.text_recognition.networks.recogniser import AttentionRecogniser


class SarState(NamedTuple):
    values: Tensor
    keys: Tensor
    recurrent: tuple[Tensor, Tensor]


class Sar(AttentionRecogniser[SarState]):
    CLASS_AXES: ClassVar[dict[str, int]] = AttentionRecogniser.CLASS_AXES | {"lstm.weight_ih_l0": 1}

    def __init__(self, config: TextRecognitionConfig, charset: str) -> None:
        super().__init__(config, charset)
        c64, c128, c256, c512 = map(config.scaled, (64, 128, 256, 512))

        def stage(inputs: int, outputs: int, blocks: int) -> nn.Module:
            return nn.Sequential(
                residual_blocks(inputs, outputs, blocks, shortcut_bias=True),
                conv_norm_relu(outputs, outputs),
            )

        self.backbone = nn.Sequential(
            conv_norm_relu(config.channels, c64),
            conv_norm_relu(c64, c128),
            nn.MaxPool2d(2),
            stage(c128, c256, 1),
            nn.MaxPool2d(2),
            stage(c256, c256, 2),
            nn.MaxPool2d((2, 1)),
            stage(c256, c512, 5),
            stage(c512, c512, 3),
        )
        self.summary = nn.LSTM(c512, c256, batch_first=True)
        self.keys = nn.Conv2d(c512, c256, 3, padding=1)
        self.lstm = nn.LSTM(self.codec.classes, c256, batch_first=True)
        self.attention = AdditiveAttention(c256)
        self.classifier = nn.Linear(c256 + c512, self.codec.classes)

    def encode(self, images: Tensor) -> SarState:
        features = self.backbone(images)
        _, recurrent = self.summary(features.mean(2).transpose(1, 2))
        return SarState(positions(features), positions(self.keys(features)), recurrent)

    def decode(self, state: SarState, tokens: Tensor) -> tuple[Tensor, SarState]:
        # The glimpse is not fed back, so all steps run at once.
        hidden, recurrent = self.lstm(self.one_hot(tokens, state.values), state.recurrent)
        glimpses = self.attention(hidden, state.keys, state.values)
        logits = self.classifier(self.dropout(torch.cat([hidden, glimpses], 2)))
        return logits, state._replace(recurrent=recurrent)
