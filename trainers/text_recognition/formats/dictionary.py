"""Dictionaries: a charset as a file."""

import re
import unicodedata
from pathlib import Path

from trainers.errors import DataError
from trainers.files import read_lines, read_start, shown

NAME = re.compile(
    r"(?i)(^|[^a-z])(dict(ionary)?|keys|charset|chars|characters|alphabet|vocab)(?![a-z])"
)
MAX_BYTES = 2**21


def is_dictionary(file: Path) -> bool:
    """By its name, unless it is a list of words, which such names stand for too."""
    if file.suffix.lower() != ".txt" or not NAME.search(file.stem):
        return False
    lines = unicodedata.normalize("NFC", read_start(file)).split("\n")
    lengths = [len(line.strip()) for line in lines if line.strip()]
    return len(lengths) == 1 or 2 * lengths.count(1) > len(lengths)


def read_dictionary(file: Path) -> str:
    """One character a line, or all on one line. A line may be a space."""

    def refuse(what: str) -> DataError:
        return DataError(f"{shown(file)} {what}", "config.dictionary")

    if file.stat().st_size > MAX_BYTES:
        raise refuse(f"is too large for a dictionary; the limit is {MAX_BYTES // 2**20} MB")
    lines = {number: line for number, line in enumerate(read_lines(file), 1) if line}
    if not lines:
        raise refuse("holds no characters")
    if len(lines) > 1:
        # Spaces around a character, or several alone, are an editor's leavings.
        trimmed = {n: line.strip(" \t") if len(line) > 1 else line for n, line in lines.items()}
        lines = {number: line for number, line in trimmed.items() if line}
    seen: dict[str, int] = {}
    for number, line in lines.items():
        # Not a lone character yet: dictionaries hold both Ω and the ohm sign, which composes to it.
        characters = line if len(line) == 1 else unicodedata.normalize("NFC", line)
        if len(characters) > 1 and len(lines) > 1:
            raise refuse(f"line {number}: {line[:40]!r} is not one character; put one on each line")
        for character in characters:
            if character in seen:
                raise refuse(
                    f"line {number}: {character!r} is already on line {seen[character]}; remove one"
                )
            seen[character] = number
    return "".join(dict.fromkeys("".join(unicodedata.normalize("NFC", each) for each in seen)))
