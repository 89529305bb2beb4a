"""Scores of predicted strings, accumulated over samples."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from trainers.errors import DataError

Protocol = Literal["exact", "alnum"]


def alnum(text: str) -> str:
    ascii_only = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub("[^0-9a-z]", "", ascii_only.lower())


def compared(prediction: str, truth: str, protocol: Protocol) -> tuple[str, str] | None:
    """The two as a protocol compares them; None if it leaves the sample out."""
    if protocol == "exact":
        return prediction, truth
    return (alnum(prediction), kept) if (kept := alnum(truth)) else None


def _pairs(
    predictions: Iterable[str], truths: Iterable[str], protocol: Protocol
) -> list[tuple[str, str]]:
    both = zip(predictions, truths, strict=True)
    return [pair for guess, truth in both if (pair := compared(guess, truth, protocol))]


def score_texts(
    predictions: Iterable[str], truths: Iterable[str], protocol: Protocol
) -> dict[str, float]:
    pairs = _pairs(predictions, truths, protocol)
    if not pairs:
        raise DataError("no label has a Latin letter or a digit; set config.protocol to exact")
    distances = [Levenshtein.distance(guess, truth) for guess, truth in pairs]
    longer = [max(len(guess), len(truth), 1) for guess, truth in pairs]
    return {
        "accuracy": distances.count(0) / len(pairs),
        "one_minus_ned": 1
        - sum(d / n for d, n in zip(distances, longer, strict=True)) / len(pairs),
        "cer": sum(distances) / max(1, sum(len(truth) for _, truth in pairs)),
        "samples": len(pairs),
    }


def confusions(
    predictions: Iterable[str], truths: Iterable[str], protocol: Protocol
) -> Counter[tuple[str, str]]:
    """How often a true character was read as another. "" stands for one missed or added."""
    return Counter(
        (
            "" if edit.tag == "insert" else truth[edit.src_pos],
            "" if edit.tag == "delete" else guess[edit.dest_pos],
        )
        for guess, truth in _pairs(predictions, truths, protocol)
        for edit in Levenshtein.editops(truth, guess)
    )


def edit_distances(guess: Tensor, truth: Tensor) -> Tensor:
    """Levenshtein distances with fixed shapes. Both: (batch, any) classes; 0 is no character.

    Deleting one text and inserting the other costs both lengths. Aligning two characters saves 2
    if they are equal and 1 if not, so the best alignment is a running maximum, three kernels a row.
    """
    savings = (truth[:, :, None] == guess[:, None]) + 1
    savings *= (truth != 0)[:, :, None] & (guess != 0)[:, None]
    saved = guess.new_zeros(len(guess), guess.shape[1] + 1)
    before, after = saved[:, :-1], saved[:, 1:]
    for row in savings.unbind(1):
        torch.maximum(after, (before + row).cummax(1).values, out=after)
    return (guess != 0).sum(1) + (truth != 0).sum(1) - saved[:, -1]


def score_batch(guess: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """The exact protocol's scores of two spellings, without leaving the device."""
    distances = edit_distances(guess, truth)
    longer = torch.maximum((guess != 0).sum(1), (truth != 0).sum(1)).clamp(min=1)
    return {
        "accuracy": (distances == 0).float().mean(),
        "one_minus_ned": 1 - (distances / longer).mean(),
    }
