"""Between text and a network's classes."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor


def fold_case(charset: str) -> Callable[[str], str]:
    """What brings a label to the charset's case, if its letters have only one."""
    lower, upper = any(map(str.islower, charset)), any(map(str.isupper, charset))
    return str if lower == upper else str.lower if lower else str.upper


def frames_needed(label: str) -> int:
    """CTC spends a frame on each character, and a blank between equal neighbours."""
    return len(label) + sum(a == b for a, b in pairwise(label))


class CtcCodec:
    """Class 0 is the blank, and the padding of targets."""

    def __init__(self, charset: str) -> None:
        self.charset = charset
        self.classes = len(charset) + 1
        self.ids = {character: number for number, character in enumerate(charset, 1)}

    def encode(self, labels: Sequence[str]) -> np.ndarray:
        """(labels, longest label)."""
        lengths = np.fromiter(map(len, labels), np.int64, len(labels))
        targets = np.zeros((len(labels), lengths.max(initial=1)), np.int32)
        filled = np.arange(targets.shape[1]) < lengths[:, None]
        targets[filled] = [self.ids[character] for character in "".join(labels)]
        return targets

    def decode(self, logits: Tensor) -> tuple[list[str], list[float]]:
        """Greedy texts and their confidences. logits: (batch, frames, classes)."""
        chosen, path = logits.float().log_softmax(-1).max(-1)
        emitted = (path != 0) & (path != torch.nn.functional.pad(path[:, :-1], (1, 0)))
        counted = emitted | ~emitted.any(1, keepdim=True)
        confidences = (chosen * counted).sum(1).exp().tolist()
        rows = (path * emitted).tolist()
        return ["".join(self.charset[i - 1] for i in row if i) for row in rows], confidences
