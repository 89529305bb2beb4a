"""CRNN (Shi et al. 2015): plain convolutions under the CTC head."""

from torch import nn

from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.networks.recogniser import CtcRecogniser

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


class Crnn(CtcRecogniser):
    def __init__(self, config: TextRecognitionConfig, charset: str) -> None:
        channels: int = config.channels
        layers: list[nn.Module] = []
        for number, (width, kernel, pool, normalised) in enumerate(LAYERS):
            inputs, channels = channels, config.scaled(width)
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
        super().__init__(config, charset, nn.Sequential(*layers))
