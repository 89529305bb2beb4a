"""Label lists: gt.txt, PaddleOCR, EasyOCR, ICDAR, MJSynth and what spreadsheets export."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from trainers.errors import DataError
from trainers.files import read_lines, read_rows, shown
from trainers.text_recognition.formats.dialect import MJSYNTH_NAME, SUFFIX, is_blank, sniff
from trainers.text_recognition.formats.entries import Entry, Flaw

CSV_QUOTED = re.compile(r'(?s)"[^"]*(?:""[^"]*)*"')
#: PaddleOCR's multi-scale lists end in the crop's width and height.
SIZE = re.compile(r"\t[0-9]+\t[0-9]+\s*$")
NO_ENTRY = "without a path and a label"


class LabelList:
    def __init__(self, file: Path) -> None:
        dialect = sniff(file)
        if dialect is None:
            raise DataError(
                f"{shown(file)} is not a label list: its lines should be `image.png<TAB>label`"
            )
        if dialect.ambiguous:
            raise DataError(
                f"{shown(file)} line {dialect.first_line} has more than two columns; put a header "
                "row above it that calls one of them `label`"
            )
        self._file, self._dialect = file, dialect

    def __iter__(self) -> Iterator[Entry | Flaw]:
        return self._table() if self._dialect.columns else self._two_parts()

    def _table(self) -> Iterator[Entry | Flaw]:
        dialect = self._dialect
        assert dialect.columns
        image, label = dialect.columns
        for number, cells in read_rows(self._file, dialect.separator, dialect.first_line):
            text = dialect.separator.join(cells)
            if is_blank(text):
                continue
            if len(cells) <= max(image, label):
                yield Flaw(number, NO_ENTRY, text)
            elif any(map(str.strip, cells[dialect.width :])):
                yield Flaw(number, "with more columns than the others", text)
            else:
                yield number, _images(cells[image].strip()), cells[label]

    def _parts(self) -> Iterator[tuple[int, str | None, str]]:
        """Each line's number, and what stands before and after its separator."""
        separator = self._dialect.separator
        # The first separator after an image's suffix, since paths hold spaces and commas too.
        path = r"[^\t]*" if separator == "\t" else rf'.+?{SUFFIX}"? *?'
        split = re.compile(rf"({path}){re.escape(separator)}(.*)").fullmatch
        pending: tuple[int, str | None, str] | None = None
        lines = enumerate(read_lines(self._file), 1)
        for number, line in islice(lines, self._dialect.first_line - 1, None):
            match = split(line)
            if is_blank(line):
                continue
            if not match and pending and pending[2].startswith('"') and pending[2].count('"') % 2:
                # A spreadsheet's cell with a line break in it.
                pending = pending[0], pending[1], f"{pending[2]}\n{line}"
                continue
            if pending:
                yield pending
            pending = (number, match[1].strip(), match[2]) if match else (number, None, line)
        if pending:
            yield pending

    def _two_parts(self) -> Iterator[Entry | Flaw]:
        named_by_label = self._dialect.named_by_label
        for number, name, label in self._parts():
            if name is None:
                yield Flaw(number, NO_ENTRY, label)
                continue
            if name.startswith('"'):
                name = _unquote(name)
            if "\t" in label:
                label = SIZE.sub("", label)
            if named_by_label:
                label = match[1] if (match := MJSYNTH_NAME.search(name)) else ""
            elif '"' in label and self._is_quoted:
                label = _unquote(label)
            yield number, _images(name), label

    @cached_property
    def _is_quoted(self) -> bool:
        """Whether quotes around a label wrap it or belong to it. One line cannot tell; a file can.

        A writer that quotes doubles every inner quote, and wraps a label only for a reason or
        always. One that doesn't leaves quotes and separators bare.
        """
        separator = self._dialect.separator
        special = re.compile("[,;\t\n]" if separator in "\t " else f"[{separator}\n]").search
        labels = wrapped = by_quotes = by_separators = 0
        for _, name, label in self._parts():
            if name is None or not (label := SIZE.sub("", label).strip()):
                continue
            if name.startswith('"') and CSV_QUOTED.fullmatch(label):
                return True
            labels += 1
            wrapped += _is_wrapped(label)
            if not CSV_QUOTED.fullmatch(label):
                by_quotes -= '"' in label
                by_separators -= bool(special(label))
            elif '"' in label[1:-1]:
                by_quotes += 1
            elif special(label):
                by_separators += 1
            else:
                by_separators -= self._dialect.literal
        return 2 * wrapped > labels or (by_quotes, by_separators) >= (0, 0)


def _is_wrapped(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] == '"'


def _unquote(field: str) -> str:
    """CSV doubles inner quotes. ICDAR, which has a space before the label, uses backslashes."""
    text = field.strip()
    if not _is_wrapped(text):
        return field
    if CSV_QUOTED.fullmatch(text) and not (field[0] == " " and "\\" in text):
        return text[1:-1].replace('""', '"')
    return re.sub(r'\\(["\\])', r"\1", text[1:-1])


def _images(cell: str) -> list[str]:
    """PaddleOCR lets a JSON array of images share one label."""
    if cell.endswith("]"):
        with suppress(ValueError, RecursionError):
            names = json.loads(cell)
            if names and all(isinstance(name, str) for name in names):
                return list(names)
    return [cell]
