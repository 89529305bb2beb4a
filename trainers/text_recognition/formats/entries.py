"""What reading any format gives."""

from collections.abc import Sequence
from typing import NamedTuple

#: Its line or record, its image (or several to choose from) as the file spells it, and its label.
Entry = tuple[int, Sequence[str], str]


class Flaw(NamedTuple):
    """A line or record that is no entry."""

    number: int
    reason: str
    text: str
