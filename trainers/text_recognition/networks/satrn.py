"""SATRN (Lee et al. 2020): a transformer whose encoder keeps the picture's two dimensions."""

import math
from typing import ClassVar, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.networks.layers import conv_norm_relu, positions
from trainers.text_recognition.networks.recogniser import AttentionRecogniser

#: Keys and values, each (batch, heads, positions, size of a head).
Memory = tuple[Tensor, Tensor]


def sinusoids(length: int, size: int, device: torch.device) -> Tensor:
    """(length, size), with sines at the even places and cosines at the odd ones."""
    rates = (torch.arange(0, size, 2, device=device) * (math.log(10_000) / -size)).exp()
    angles = torch.arange(length, device=device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


def _norms(size: int, count: int) -> list[nn.LayerNorm]:
    return [nn.LayerNorm(size, eps=1e-6) for _ in range(count)]


class Attention(nn.Module):
    def __init__(self, size: int, config: TextRecognitionConfig) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, config.dropout
        self.query, self.key, self.value, self.output = (nn.Linear(size, size) for _ in range(4))

    def _by_head(self, tokens: Tensor) -> Tensor:
        return torch.unflatten(tokens, 2, (self.heads, -1)).transpose(1, 2)

    def remember(self, tokens: Tensor) -> Memory:
        return self._by_head(self.key(tokens)), self._by_head(self.value(tokens))

    def forward(self, tokens: Tensor, memory: Memory, causal: bool = False) -> Tensor:
        mixed = functional.scaled_dot_product_attention(
            self._by_head(self.query(tokens)),
            *memory,
            dropout_p=self.dropout if self.training else 0,
            is_causal=causal,
        )
        output: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return output


class EncoderLayer(nn.Module):
    def __init__(self, size: int, config: TextRecognitionConfig) -> None:
        super().__init__()
        self.before_attention, self.before_convolutions = _norms(size, 2)
        self.attention = Attention(size, config)
        self.convolutions = nn.Sequential(conv_norm_relu(size, size), conv_norm_relu(size, size))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, tokens: Tensor, height: int) -> Tensor:
        normed = self.before_attention(tokens)
        tokens = tokens + self.dropout(self.attention(normed, self.attention.remember(normed)))
        grid = self.before_convolutions(tokens).unflatten(1, (height, -1)).permute(0, 3, 1, 2)
        changed: Tensor = tokens + self.dropout(positions(self.convolutions(grid)))
        return changed


class Encoder(nn.Module):
    def __init__(self, size: int, config: TextRecognitionConfig) -> None:
        super().__init__()
        self.row_scale, self.column_scale = (
            nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size), nn.Sigmoid())
            for _ in range(2)
        )
        self.layers = nn.ModuleList(
            EncoderLayer(size, config) for _ in range(config.encoder_layers)
        )
        (self.norm,) = _norms(size, 1)

    def forward(self, features: Tensor) -> Tensor:
        _, size, height, width = features.shape
        mean = features.mean((2, 3))[:, None, None]
        rows = self.row_scale(mean) * sinusoids(height, size, features.device)[:, None]
        columns = self.column_scale(mean) * sinusoids(width, size, features.device)
        tokens = positions(features) + (rows + columns).flatten(1, 2)
        for layer in self.layers:
            tokens = layer(tokens, height)
        encoded: Tensor = self.norm(tokens)
        return encoded


class DecoderLayer(nn.Module):
    def __init__(self, size: int, config: TextRecognitionConfig) -> None:
        super().__init__()
        self.before_text, self.before_picture, self.before_linear = _norms(size, 3)
        self.text, self.picture = Attention(size, config), Attention(size, config)
        self.dropout = nn.Dropout(config.dropout)
        self.linear = nn.Sequential(
            nn.Linear(size, size), nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(size, size)
        )

    def forward(
        self, tokens: Tensor, picture: Memory, past: Memory | None
    ) -> tuple[Tensor, Memory]:
        """Takes a text from its start, or the one token that follows `past`."""
        normed = self.before_text(tokens)
        text = self.text.remember(normed)
        if past:
            text = torch.cat([past[0], text[0]], 2), torch.cat([past[1], text[1]], 2)
        tokens = tokens + self.dropout(self.text(normed, text, causal=not past))
        tokens = tokens + self.dropout(self.picture(self.before_picture(tokens), picture))
        return tokens + self.dropout(self.linear(self.before_linear(tokens))), text


class SatrnState(NamedTuple):
    #: (batch, steps still to come, size) position codes.
    places: Tensor
    #: Each layer's keys and values of the picture, and of the text so far.
    picture: list[Memory]
    text: list[Memory | None]


class Satrn(AttentionRecogniser[SatrnState]):
    CLASS_AXES: ClassVar[dict[str, int]] = AttentionRecogniser.CLASS_AXES | {"embedding.weight": 0}

    def __init__(self, config: TextRecognitionConfig, charset: str) -> None:
        super().__init__(config, charset)
        self.size = size = config.scaled(512, multiple=2 * config.heads)
        self.backbone = nn.Sequential(
            conv_norm_relu(config.channels, size),
            nn.MaxPool2d(2),
            conv_norm_relu(size, size),
            nn.MaxPool2d(2),
        )
        self.encoder = Encoder(size, config)
        self.embedding = nn.Embedding(self.codec.classes, size)
        # Or, once multiplied by √size, it would drown the position code.
        nn.init.normal_(self.embedding.weight, std=size**-0.5)
        self.layers = nn.ModuleList(
            DecoderLayer(size, config) for _ in range(config.decoder_layers)
        )
        (self.norm,) = _norms(size, 1)
        self.classifier = nn.Linear(size, self.codec.classes)

    def compilable(self) -> list[nn.Module]:
        # Layer by layer, so that one compilation serves them all.
        return [self.backbone, *self.encoder.layers]

    def encode(self, images: Tensor) -> SatrnState:
        encoded = self.encoder(self.backbone(images))
        places = sinusoids(self.max_steps, self.size, images.device).expand(images.shape[0], -1, -1)
        picture = [cast(DecoderLayer, each).picture.remember(encoded) for each in self.layers]
        return SatrnState(places, picture, [None] * len(picture))

    def decode(self, state: SatrnState, tokens: Tensor) -> tuple[Tensor, SatrnState]:
        now, later = state.places.tensor_split([tokens.shape[1]], 1)
        hidden = self.dropout(self.embedding(tokens) * self.size**0.5 + now)
        texts = []
        for layer, picture, past in zip(self.layers, state.picture, state.text, strict=True):
            hidden, text = layer(hidden, picture, past)
            texts.append(text)
        return self.classifier(self.norm(hidden)), SatrnState(later, state.picture, texts)
