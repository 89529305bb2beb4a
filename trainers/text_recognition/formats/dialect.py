"""Telling from its first lines whether a file lists images with labels, and how."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from trainers.files import IMAGE_SUFFIXES, START_CHARACTERS, read_start

SUFFIX = f"(?i:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
NAMES_IMAGE = re.compile(rf'{SUFFIX}["\]\s]*$')
MJSYNTH_NAME = re.compile(r"(?:^|[/\\])\d+_([^/\\]+)_(\d+)\.\w+$")
SEPARATORS = "\t", ";", ",", "|", " "
LABEL_HEADING = re.compile(
    r"(?i)\W*(label|word|text|transcript(ion)?|gt|(ground.?)?truth|annotation)s?\W*"
)
LINES_SAMPLED = 100
#: A title and a header, with a line to spare.
LINES_BEFORE_ENTRIES = 3


@dataclass(frozen=True)
class Dialect:
    separator: str
    first_line: int
    #: For a table, the columns of the image and of the label. Otherwise a line has two parts, and
    #: the label may hold the separator.
    columns: tuple[int, int] | None = None
    #: The number of columns that a table's rows may fill.
    width: int = 2
    #: There are more columns, and nothing says which is the label.
    ambiguous: bool = False
    #: The format's own writers never put quotes around a label.
    literal: bool = False
    #: MJSynth: the label is in the image's name.
    named_by_label: bool = False


def sniff(file: Path) -> Dialect | None:
    return _dialect_of(read_start(file))


@lru_cache(32)  # Each submission asks again, and this is most of what it costs.
def _dialect_of(start: str) -> Dialect | None:
    whole = start.split("\n")[: -1 if len(start) == START_CHARACTERS else None]
    filled = [(number, line) for number, line in enumerate(whole, 1) if not is_blank(line)]
    lines = dict(filled[:LINES_SAMPLED])
    votes = Counter(
        (separator, column)
        for separator in SEPARATORS
        for line in lines.values()
        if (column := _image_column(line, separator)) is not None
    )
    likely = [each for each, n in votes.most_common() if 2 * n >= len(lines) - LINES_BEFORE_ENTRIES]
    if not likely:
        return None
    # Labels before the image's column may hold another separator, but the header does not.
    first = next((n for n, line in lines.items() if re.search(rf"{SUFFIX}\b", line)), 1)
    top = [line for n, line in lines.items() if n < first]
    separator, column = max(
        likely, key=lambda each: any(_is_header(_cells(line, each[0])) for line in top)
    )
    entries = {n: line for n, line in lines.items() if _image_column(line, separator) == column}
    above = {n: _cells(line, separator) for n, line in lines.items() if n < min(entries)}
    # Titles and the header are passed over. A flawed line among them must still be reported.
    headers = [n for n, cells in above.items() if _is_header(cells)]
    first = headers[-1] + 1 if headers else first
    if separator == " ":
        mjsynth = 2 * sum(map(_is_mjsynth, entries.values())) > len(entries)
        return Dialect(" ", first, literal=True, named_by_label=mjsynth)
    header = above.get(max((n for n in above if n < first), default=0), [])
    rows = [_cells(line, separator) for line in entries.values()]
    return _arrangement(separator, first, column, header, rows)


def _arrangement(
    separator: str, first: int, column: int, header: list[str], rows: list[list[str]]
) -> Dialect:
    narrowest = min(map(len, rows))
    has_header = sum(map(bool, header)) > 1 and len(header) <= max(map(len, rows))
    literal = separator == "\t" or header == ["filename", "words"]
    two_parts = Dialect(separator, first, literal=literal)
    if has_header:
        if len(header) == 2 and column == 0:
            return two_parts
        others = [at for at, heading in enumerate(header) if heading and at != column]
        named = [at for at in others if LABEL_HEADING.fullmatch(header[at])]
        candidates = named or others
    else:
        # After a tab, more cells are a size or a flaw. Elsewhere, they may be a label's commas.
        if column == 0 and (narrowest <= 2 or separator == "\t"):
            return two_parts
        candidates = list({at for row in rows for at, cell in enumerate(row) if cell} - {column})
    if len(candidates) != 1:
        return Dialect(separator, first, ambiguous=True)
    return Dialect(separator, first, (column, candidates[0]), len(header) * has_header or narrowest)


def is_blank(line: str) -> bool:
    """Spreadsheets write an empty row as its separators."""
    return not line.strip('\t;,| "\ufeff\x1a\xa0')


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_header(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and any(map(LABEL_HEADING.fullmatch, cells))


def _image_column(line: str, separator: str) -> int | None:
    is_quoted = '"' in line and separator != " "
    cells = _cells(line, separator) if is_quoted else line.strip(" ").split(separator)
    column = next((at for at, cell in enumerate(cells) if NAMES_IMAGE.search(cell)), None)
    if column is None or len(cells) == 1:
        return None
    if separator == " ":
        # Earlier spaces are part of the path.
        return 0 if column < len(cells) - 1 else None
    return column


def _is_mjsynth(line: str) -> bool:
    name, _, number = line.strip().rpartition(" ")
    match = MJSYNTH_NAME.search(name)
    return bool(match and match[2] == number)
