"""CRNN (Shi et al. 2015): convolutions make a column of features a frame, and LSTMs read them."""

from torch import Tensor, nn

from trainers.text_recognition.config import TextRecognitionConfig


class CtcHead(nn.Module):
    def __init__(
        self, features: int, hidden: int, classes: int, config: TextRecognitionConfig
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(config.dropout)
        self.first = nn.LSTM(features, hidden, bidirectional=True)
        self.second = nn.LSTM(hidden, hidden, bidirectional=True)
        #: Follows both recurrent layers, with the same weights.
        self.merge = nn.Linear(2 * hidden, hidden)
        self.shortcut = nn.Linear(features, hidden) if config.shortcut else None
        self.classifier = nn.Linear(hidden, classes)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, features, 1, frames) to (batch, frames, classes)."""
        frames = columns = features.squeeze(2).permute(2, 0, 1).contiguous()
        for layer in self.first, self.second:
            frames = self.merge(layer(self.dropout(frames))[0])
        if self.shortcut:
            frames = frames + self.shortcut(columns)
        logits: Tensor = self.classifier(frames)
        return logits.transpose(0, 1)


class Crnn(nn.Module):
    #: Channels, kernel, pool, and whether the published network normalises there.
    LAYERS = (
        (64, 3, (2, 2), False),
        (128, 3, (2, 2), False),
        (256, 3, None, False),
        (256, 3, (2, 1), False),
        (512, 3, None, True),
        (512, 3, (2, 1), True),
        (512, 2, None, False),
    )

    def __init__(self, config: TextRecognitionConfig, classes: int) -> None:
        super().__init__()
        channels: int = config.channels
        layers: list[nn.Module] = []
        for number, (width, kernel, pool, normalised) in enumerate(self.LAYERS):
            inputs, channels = channels, round(width * config.width_factor)
            layers.append(
                nn.Conv2d(
                    inputs, channels, kernel, padding=int(kernel == 3), bias=not config.batch_norm
                )
            )
            pooling = [nn.MaxPool2d(pool)] if pool else []
            if config.batch_norm:
                # Pooling first leaves a quarter or a half of the values to normalise.
                layers += [*pooling, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
            else:
                layers += [nn.BatchNorm2d(channels)] if normalised else []
                # ReLU commutes with the maximum, and is cheaper after it.
                layers += [*pooling, nn.ReLU()] if number else pooling
        self.backbone = nn.Sequential(*layers)
        self.head = CtcHead(channels, round(256 * config.width_factor), classes, config)

    @staticmethod
    def frames(image_width: int) -> int:
        return image_width // 4 - 1

    @staticmethod
    def image_width(frames: int) -> int:
        return 4 * (frames + 1)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(images))
        return logits
