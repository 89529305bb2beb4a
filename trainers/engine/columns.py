"""Columns of millions of values that open at once, because they are mapped and not read."""

import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

ROWS_READ_TOGETHER = 65_536


def append_numbers(file: Path, numbers: Sequence[int] | np.ndarray) -> None:
    with open(file, "ab") as out:
        out.write(np.asarray(numbers, np.int64).tobytes())


def map_numbers(file: Path) -> np.ndarray:
    return np.frombuffer(_map(file), np.int64)


def append_strings(file: Path, strings: Sequence[str]) -> None:
    """None of them may hold NUL, which ends each."""
    data = "\0".join([*strings, ""]).encode(errors="surrogatepass")
    with open(file, "ab") as out:
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0) + out.tell()
        out.write(data)
    append_numbers(file.with_suffix(".ends"), ends)


class Strings:
    """What `append_strings` wrote."""

    def __init__(self, file: Path) -> None:
        self._data, self._ends = _map(file), map_numbers(file.with_suffix(".ends"))

    def __len__(self) -> int:
        return len(self._ends)

    def _text(self, start: int, stop: int) -> str:
        first = self._ends[start - 1] + 1 if start else 0
        return self._data[first : self._ends[stop - 1]].decode(errors="surrogatepass")

    def __getitem__(self, row: int) -> str:
        return self._text(row, row + 1)

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), ROWS_READ_TOGETHER):
            yield from self._text(start, min(start + ROWS_READ_TOGETHER, len(self))).split("\0")

    def chunks(self, rows: np.ndarray) -> Iterator[tuple[list[int], list[str]]]:
        """Ascending rows with their strings, far faster than one by one if they lie close."""
        for at in range(0, len(rows), ROWS_READ_TOGETHER):
            chunk = rows[at : at + ROWS_READ_TOGETHER]
            strings = self._text(chunk[0], chunk[-1] + 1).split("\0")
            yield chunk.tolist(), [strings[row] for row in (chunk - chunk[0]).tolist()]


def _map(file: Path) -> mmap.mmap | bytes:
    with open(file, "rb") as opened:
        return mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) if file.stat().st_size else b""
