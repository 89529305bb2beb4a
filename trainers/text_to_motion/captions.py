"""The lines of a clip's text file: `caption#word/TAG word/TAG#start#end`, or a caption alone."""

import math
import re
import unicodedata
from typing import NamedTuple

FORM = "expected caption#word/TAG word/TAG#start#end, or a caption without #"


class Caption(NamedTuple):
    text: str
    #: `lemma/TAG` words, which only the evaluator reads. May be empty.
    tagged: str = ""


class Line(NamedTuple):
    caption: Caption
    #: In seconds. Both are 0 for the whole clip.
    start: float
    end: float


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def parse_line(line: str) -> Line:
    """Raises ValueError, saying what is wrong."""
    match line.rsplit("#", 3):
        case [text]:
            tagged = start = end = ""
        case [text, tagged] if all("/" in word for word in tagged.split()):
            start = end = ""
        case [text, start, end]:
            tagged = ""
        case [text, tagged, start, end]:
            pass
        case _:
            raise ValueError(FORM)
    if not text.strip():
        raise ValueError("the caption is empty")
    parsed = Line(Caption(tidy(text), tidy(tagged)), _seconds(start), _seconds(end))
    if parsed.start and parsed.end <= parsed.start:
        raise ValueError(f"it ends at {parsed.end:g} s, but starts at {parsed.start:g} s")
    return parsed


def _seconds(field: str) -> float:
    try:
        seconds = float(field.strip().replace(",", ".") or 0)
    except ValueError:
        seconds = -1
    if seconds < 0 or seconds > 1e9:
        raise ValueError(f"{field[:40]!r} is no time in seconds; {FORM}")
    return 0 if math.isnan(seconds) else seconds
