"""What becomes of a label: its case, and whether the network can be trained on it."""

from collections.abc import Callable
from operator import eq
from typing import NamedTuple

from trainers.engine.trainer import Facts
from trainers.text_recognition.config import TextRecognitionConfig


class Objection(NamedTuple):
    #: What the data report counts by.
    reason: str
    particulars: str


def frames_needed(label: str) -> int:
    """CTC spends a frame on each character, and a blank between equal neighbours."""
    return len(label) + sum(map(eq, label, label[1:]))


def fold_case(charset: str) -> Callable[[str], str]:
    """What brings a label to the charset's case, if its letters have only one."""
    lower, upper = any(map(str.islower, charset)), any(map(str.isupper, charset))
    return str if lower == upper else str.lower if lower else str.upper


class Policy:
    def __init__(self, config: TextRecognitionConfig, facts: Facts) -> None:
        self._config, self._width = config, facts["image_width"]
        self._known, self._frames = frozenset(facts["charset"]), config.frames(self._width)
        #: A label as evaluation compares it.
        self.truth = fold_case(facts["charset"]) if facts["fold_case"] else str

    def target(self, label: str) -> str:
        """A label as training sees it."""
        label = self.truth(label)
        if self._config.unknown_characters == "strip" and not self._known.issuperset(label):
            return "".join(filter(self._known.__contains__, label)).strip()
        return label

    def objection(self, text: str) -> Objection | None:
        """Why a truth or a target can have no loss, if so."""
        config, frames = self._config, self._frames
        if not text:
            return Objection("outside the charset", "has no character of the charset")
        if len(text) > config.max_length:
            return Objection(
                "too long", f"has {len(text)} characters; config.max_length is {config.max_length}"
            )
        if not self._known.issuperset(text):
            stranger = next(character for character in text if character not in self._known)
            return Objection("outside the charset", f"has {stranger!r}; add it to the charset")
        if frames is not None and 2 * len(text) > frames and frames_needed(text) > frames:
            wider = config.width_for(frames_needed(text))
            return Objection(
                "too long for CTC", f"needs config.image_width {wider}, not {self._width}"
            )
        return None
