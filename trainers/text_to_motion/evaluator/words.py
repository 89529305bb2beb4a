"""Captions as the evaluator reads them: a row of the vocabulary and a class for each word."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from trainers.engine.batches import Batch
from trainers.engine.trainer import Facts
from trainers.text_to_motion.captions import Caption, words_of

MAX_WORDS = 20
START, END, UNKNOWN = SPECIAL = "sos", "eos", "unk"
TAGS = "VERB", "NOUN", "DET", "ADP", "NUM", "AUX", "PRON", "ADJ", "ADV"
#: Directions, body parts, objects, actions and manners have classes of their own.
KEY_WORDS = (
    "left right clockwise counterclockwise anticlockwise forward back backward up down straight "
    "curve",
    "arm chin foot feet face hand mouth leg waist eye knee shoulder thigh",
    "stair dumbbell chair window floor car ball handrail baseball basketball",
    "walk run swing pick bring kick put squat throw hop dance jump turn stumble stop sit lift "
    "lower raise wash stand kneel stroll rub bend balance flap jog shuffle lean rotate spin "
    "spread climb",
    "slowly carefully fast careful slow quickly happy angry sad happily angrily sadly",
)
OTHER = len(TAGS) + len(KEY_WORDS)
CLASSES = OTHER + 1
#: More unknown words than this share are worth a notice.
USUALLY_UNKNOWN = 0.1

_OF_TAG = {tag: at for at, tag in enumerate(TAGS)}
_OF_WORD = {word: len(TAGS) + at for at, words in enumerate(KEY_WORDS) for word in words.split()}


def lemmas(caption: Caption) -> list[tuple[str, str]]:
    """With their tags. A caption that has none gives its own words."""
    if not caption.tagged:
        return [(word, "") for word in words_of(caption.text)[:MAX_WORDS]]
    parts = (word.rpartition("/") for word in caption.tagged.split()[:MAX_WORDS])
    return [(lemma, tag) if slash else (tag, "") for lemma, slash, tag in parts]


def mostly_tagged(captions: Sequence[Caption]) -> bool:
    return 2 * sum(bool(caption.tagged) for caption in captions) > len(captions)


def collect_words(captions: Iterable[Caption]) -> list[str]:
    found = {lemma for caption in captions for lemma, _ in lemmas(caption)}
    return [*SPECIAL, *sorted(found.difference(SPECIAL))]


class Vocabulary:
    def __init__(self, facts: Facts) -> None:
        self._rows = {word: row for row, word in enumerate(facts["words"])}
        self._tagged: bool = facts["tagged"]

    def batch(self, captions: Sequence[Caption]) -> Batch:
        """`words` and `classes`, both (captions, 22), and `word_counts`."""
        codes, counts = np.zeros((2, len(captions), MAX_WORDS + 2), np.int64), []
        for at, caption in enumerate(captions):
            words = [(START, ""), *lemmas(caption), (END, "")]
            codes[:, at, : len(words)] = np.transpose([self._code(*word) for word in words])
            counts.append(len(words))
        rows, classes = torch.from_numpy(codes)
        return {"words": rows, "classes": classes, "word_counts": torch.tensor(counts)}

    def _code(self, word: str, tag: str) -> tuple[int, int]:
        if word not in self._rows:
            return self._rows[UNKNOWN], OTHER
        return self._rows[word], _OF_WORD.get(word, _OF_TAG.get(tag, OTHER))

    def misfit(self, captions: Sequence[Caption]) -> str | None:
        """What would keep the evaluator from reading these captions well."""
        if mostly_tagged(captions) != self._tagged:
            ours, theirs = ("with", "without") if self._tagged else ("without", "with")
            return f"the evaluator learnt captions {ours} tags, and will misread these {theirs}"
        unknown = [lemma not in self._rows for caption in captions for lemma, _ in lemmas(caption)]
        if sum(unknown) > USUALLY_UNKNOWN * len(unknown):
            return f"the evaluator does not know {np.mean(unknown):.0%} of the captions' words"
        return None
