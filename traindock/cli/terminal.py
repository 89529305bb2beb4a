"""Printing. Data goes to stdout and all else to stderr; others' text can steer neither."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import IO, TYPE_CHECKING, Any

from traindock.types import OnProgress

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

#: Control characters, those that reorder or break a line, and bytes that were not text.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
COLOURS = {
    "running": "cyan",
    "paused": "yellow",
    "pausing": "yellow",
    "cancelling": "yellow",
    "succeeded": "green",
    "failed": "red",
    "cancelled": "dim",
    "ready": "green",
    "draining": "yellow",
}
#: Columns of free text, which give way on a narrow terminal.
FOLDED = "name", "note", "path", "dataset", "jobs", "about", "presets", "file", "text", "detail", ""


def inert(text: object, keep: str = "") -> str:
    """With each character that a terminal would act on spelt out, as `\\x1b`."""
    return UNSAFE.sub(lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], str(text))


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _text(value: object, style: str = "") -> "Text":
    from rich.text import Text

    return Text(inert("" if value is None else value), style)


def say(message: object, style: str = "") -> None:
    console(stderr=True).print(_text(message, style), soft_wrap=True)


def write(text: str, file: IO[str] | None = None) -> None:
    """Whole lines or pieces of them, by default for stdout."""
    encoding = sys.stdout.encoding
    safe = inert(re.sub("\r\n?", "\n", text), keep="\n\t")
    print(safe.encode(encoding, "backslashreplace").decode(encoding), end="", file=file, flush=True)


def print_line(value: object) -> None:
    write(f"{inert(value)}\n")


def print_json(value: Any, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent), flush=True)


def print_table(rows: Sequence[Mapping[str, object]], empty: str = "") -> None:
    """The rows' keys are the columns; one that is empty in every row is left out."""
    columns = dict.fromkeys(key for row in rows for key in row)
    used = [key for key in columns if any(row.get(key) not in (None, "") for row in rows)]
    if used:
        _print_grid(console(), used, ([row.get(key) for key in used] for row in rows), header=True)
    elif empty:
        say(empty)


def print_fields(fields: Mapping[str, object], *, stderr: bool = False) -> None:
    rows = [(key, value) for key, value in fields.items() if value not in (None, "")]
    if rows:
        _print_grid(console(stderr=stderr), ["field", ""], rows, header=False)


def _print_grid(
    to: "Console", columns: Sequence[str], rows: Iterable[Sequence[object]], *, header: bool
) -> None:
    if not to.is_terminal:
        return _print_aligned(to, [[each.upper() for each in columns], *rows][not header :])
    from rich.segment import Segment, Segments
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=header, header_style="bold")
    for column in columns:
        table.add_column(_text(column.upper()), overflow="fold", no_wrap=column not in FOLDED)
    for row in rows:
        styles = (
            COLOURS.get(str(value), "") if column == "status" else "dim" * (column == "field")
            for column, value in zip(columns, row, strict=True)
        )
        table.add_row(*map(_text, row, styles))
    for line in to.render_lines(table, pad=False):
        while line and not line[-1].text.strip():
            line.pop()
        end = [Segment(each.text.rstrip(), each.style) for each in line[-1:]]
        to.print(Segments([*line[:-1], *end, Segment.line()]), end="")


def _print_aligned(to: "Console", rows: Sequence[Sequence[object]]) -> None:
    """For a pipe: no line is wrapped, and ten thousand of them are quick."""
    cells = [[inert("" if value is None else value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    write("".join(f"{line}\n" for line in lines), to.file)


@contextmanager
def transfer_bar() -> Iterator[OnProgress]:
    """One bar for each thing that is done. Without a terminal, one line."""
    from rich import progress
    from rich.filesize import decimal

    to = console(stderr=True)
    columns = (
        progress.TextColumn("{task.description:<11}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
    )
    bars = progress.Progress(*columns, console=to, redirect_stdout=False)
    tasks: dict[str, progress.TaskID] = {}

    def update(doing: str, done: int, total: int) -> None:
        if doing not in tasks:
            tasks[doing] = bars.add_task(doing, total=total)
            bars.start() if to.is_terminal else say(f"{doing} {decimal(total)}")
        bars.update(tasks[doing], completed=done, total=total)

    try:
        yield update
    finally:
        if bars.live.is_started:
            bars.stop()
