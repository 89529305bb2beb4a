"""Between text and a network's classes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trainers.text_recognition.losses import attention_losses, ctc_losses

GO, EOS = 0, 1


class Codec(ABC):
    """Class 0 pads. A *path* is (batch, steps) classes; a *spelling* keeps only its characters,
    in their places, with 0 everywhere else."""

    #: How many classes come before the characters.
    specials: int

    def __init__(self, charset: str) -> None:
        self.charset = charset
        self.classes = self.specials + len(charset)
        self.ids = {character: number for number, character in enumerate(charset, self.specials)}

    def encode(self, labels: Sequence[str], room: int = 1) -> np.ndarray:
        """Targets, a row a label, with room for at least `room` characters."""
        lengths = np.fromiter(map(len, labels), np.int64, len(labels))
        targets = np.zeros((len(labels), lengths.max(initial=room)), np.int64)
        filled = np.arange(targets.shape[1]) < lengths[:, None]
        targets[filled] = [self.ids[character] for character in "".join(labels)]
        return targets

    def decode(self, logits: Tensor) -> tuple[list[str], list[float]]:
        """Greedy texts and their confidences. logits: (batch, steps, classes)."""
        path = self.best_path(logits)
        return self.texts(path), self.confidences(logits, path).tolist()

    def confidences(self, logits: Tensor, path: Tensor) -> Tensor:
        chosen = logits.float().log_softmax(2).gather(2, path[..., None]).squeeze(2)
        return chosen.where(self._decisive(path), 0).sum(1).exp()

    def texts(self, path: Tensor) -> list[str]:
        rows = self.spelling(path).tolist()
        return ["".join(self.charset[i - self.specials] for i in row if i) for row in rows]

    def truth(self, targets: Tensor) -> Tensor:
        """The spelling of targets."""
        return targets * (targets >= self.specials)

    @abstractmethod
    def best_path(self, logits: Tensor) -> Tensor: ...

    @abstractmethod
    def spelling(self, path: Tensor) -> Tensor: ...

    @abstractmethod
    def _decisive(self, path: Tensor) -> Tensor:
        """The steps whose probabilities make up the confidence."""

    @abstractmethod
    def losses(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each sample's loss and weight. The loss of any set is the ratio of their sums."""


class CtcCodec(Codec):
    """Class 0 is also the blank."""

    specials = 1

    def best_path(self, logits: Tensor) -> Tensor:
        return logits.argmax(2)

    def spelling(self, path: Tensor) -> Tensor:
        return path * (path != functional.pad(path[:, :-1], (1, 0)))

    def _decisive(self, path: Tensor) -> Tensor:
        emitted = self.spelling(path) != 0
        return emitted | ~emitted.any(1, keepdim=True)

    def losses(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        losses = ctc_losses(logits, targets)
        return losses, torch.ones_like(losses)


class AttentionCodec(Codec):
    """A row of targets is GO, the characters, EOS and padding."""

    specials = 2

    def encode(self, labels: Sequence[str], room: int = 1) -> np.ndarray:
        characters = super().encode(labels, room)
        targets = np.zeros((len(labels), characters.shape[1] + 2), np.int64)
        targets[:, 1:-1] = characters
        targets[np.arange(len(labels)), np.count_nonzero(characters, axis=1) + 1] = EOS
        return targets

    def best_path(self, logits: Tensor) -> Tensor:
        return logits[..., EOS:].argmax(2) + EOS

    def spelling(self, path: Tensor) -> Tensor:
        return path * ((path == EOS).cumsum(1) == 0)

    def _decisive(self, path: Tensor) -> Tensor:
        return functional.pad(path[:, :-1] == EOS, (1, 0)).cumsum(1) == 0

    def losses(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        wanted = targets[:, 1:]
        return attention_losses(logits, wanted), (wanted != 0).sum(1)
