"""From a picture to a network's input, alike in training, evaluation and prediction."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from PIL import Image
from torch import Tensor

from trainers.engine.trainer import Facts
from trainers.text_recognition.config import TextRecognitionConfig


@dataclass(frozen=True)
class Resize:
    channels: int
    height: int
    width: int
    mode: Literal["pad", "stretch"]
    turn_tall: bool = False

    @classmethod
    def of(cls, config: TextRecognitionConfig, facts: Facts) -> Self:
        size = config.channels, config.image_height, facts["image_width"]
        return cls(*size, config.resize, config.turn_tall)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def __call__(self, image: Image.Image) -> np.ndarray:
        if self.turn_tall and image.height > image.width:
            image = image.transpose(Image.Transpose.ROTATE_90)
        width = self.width
        if self.mode == "pad":
            width = min(width, math.ceil(self.height * image.width / image.height))
        image = image.convert("L" if self.channels == 1 else "RGB")
        resized = np.asarray(image.resize((width, self.height), Image.Resampling.BICUBIC))
        pixels = resized.reshape(self.height, width, self.channels)
        if width == self.width:
            return pixels
        return pixels.take(np.arange(self.width), axis=1, mode="clip")


def normalise(pixels: Tensor) -> Tensor:
    """(batch, height, width, channels) uint8 to (batch, channels, height, width) in [-1, 1]."""
    return pixels.permute(0, 3, 1, 2).float() / 127.5 - 1
