"""Scores of predicted strings, accumulated over samples."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from rapidfuzz.distance import Levenshtein

from trainers.errors import DataError


def alnum(text: str) -> str:
    ascii_only = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub("[^0-9a-z]", "", ascii_only.lower())


def score_texts(
    predictions: Iterable[str], truths: Iterable[str], protocol: Literal["exact", "alnum"]
) -> dict[str, float]:
    pairs = list(zip(predictions, truths, strict=True))
    if protocol == "alnum":
        pairs = [(alnum(guess), kept) for guess, truth in pairs if (kept := alnum(truth))]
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
