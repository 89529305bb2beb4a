"""What all networks have in common, and the two ways in which they turn features into text."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, TypeVar

import torch
from torch import Tensor, nn

from trainers.text_recognition.codec import EOS, GO, AttentionCodec, Codec, CtcCodec
from trainers.text_recognition.config import TextRecognitionConfig

State = TypeVar("State")


class Recogniser(nn.Module, ABC, Generic[State]):
    #: The parameters that end in one entry for each class, and along which axis.
    CLASS_AXES: ClassVar[dict[str, int]] = {"classifier.weight": 0, "classifier.bias": 0}

    codec: Codec
    backbone: nn.Module

    @abstractmethod
    def encode(self, images: Tensor) -> State:
        """All the work that needs no text. images: (batch, channels, height, width)."""

    @abstractmethod
    def taught(self, state: State, targets: Tensor) -> Tensor:
        """(batch, steps, classes) logits for the loss, which may have seen the targets."""

    @abstractmethod
    def greedy(self, state: State) -> Tensor:
        """(batch, steps, classes) logits of the network's own reading."""

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        return self.taught(self.encode(images), targets)

    def compilable(self) -> list[nn.Module]:
        return [self.backbone]


class CtcRecogniser(Recogniser[Tensor]):
    """Each column of the backbone's features is a frame, and two BiLSTMs read the frames."""

    def __init__(self, config: TextRecognitionConfig, charset: str, backbone: nn.Module) -> None:
        super().__init__()
        features, hidden = config.scaled(512), config.scaled(256)
        self.codec = CtcCodec(charset)
        self.backbone = backbone
        self.dropout = nn.Dropout(config.dropout)
        self.first = nn.LSTM(features, hidden, bidirectional=True)
        self.second = nn.LSTM(hidden, hidden, bidirectional=True)
        #: Follows both recurrent layers, with the same weights.
        self.merge = nn.Linear(2 * hidden, hidden)
        self.shortcut = nn.Linear(features, hidden) if config.shortcut else None
        self.classifier = nn.Linear(hidden, self.codec.classes)

    def encode(self, images: Tensor) -> Tensor:
        frames = columns = self.backbone(images).squeeze(2).permute(2, 0, 1).contiguous()
        for layer in self.first, self.second:
            frames = self.merge(layer(self.dropout(frames))[0])
        if self.shortcut:
            frames = frames + self.shortcut(columns)
        logits: Tensor = self.classifier(frames)
        return logits.transpose(0, 1)

    def taught(self, state: Tensor, targets: Tensor) -> Tensor:
        return state

    def greedy(self, state: Tensor) -> Tensor:
        return state


class AttentionRecogniser(Recogniser[State]):
    """Writes a character at a time. Teacher forcing and free running share one `decode`."""

    def __init__(self, config: TextRecognitionConfig, charset: str) -> None:
        super().__init__()
        self.codec = AttentionCodec(charset)
        self.max_steps = config.max_length + 1
        self.dropout = nn.Dropout(config.dropout)

    @abstractmethod
    def decode(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """The logits that follow each of (batch, steps) tokens, and the state after the last."""

    def taught(self, state: State, targets: Tensor) -> Tensor:
        return self.decode(state, targets[:, :-1])[0]

    def greedy(self, state: State) -> Tensor:
        assert isinstance(state, tuple)
        tokens = torch.full((len(state[0]), 1), GO, device=state[0].device)
        ended = torch.zeros_like(tokens, dtype=torch.bool)
        steps: list[Tensor] = []
        while len(steps) < self.max_steps and not ended.all():
            logits, state = self.decode(state, tokens)
            steps.append(logits)
            tokens = self.codec.best_path(logits)
            ended |= tokens == EOS
        return torch.cat(steps, 1)

    def one_hot(self, tokens: Tensor, like: Tensor) -> Tensor:
        return like.new_zeros(*tokens.shape, self.codec.classes).scatter_(-1, tokens[..., None], 1)
