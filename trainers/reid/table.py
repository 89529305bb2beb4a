"""A spreadsheet with the header `path,identity[,camera][,split]`."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trainers.errors import DataError
from trainers.files import IMAGE_SUFFIXES, is_image, read_rows, read_start
from trainers.reid.listing import ROLES, Entry, Listing, Role, simplest
from trainers.strict import suggest

TABLE_SUFFIXES = ".csv", ".tsv"
SEPARATORS = ",;\t|"
#: Each column's headings, without case, spaces or punctuation. Earlier ones are preferred.
HEADINGS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "identity": ("identity", "personid", "pid", "person", "label"),
    "camera": ("camera", "cameraid", "camid", "cam"),
    "split": ("split", "subset", "partition", "set"),
}
#: What spreadsheets and scripts write where they found nothing. It must not become an identity.
NO_VALUE = re.compile(r"#[A-Z/0]+[!?]|#?N/A|NaN|nan|NULL|None")
NUMBER = re.compile(r"\d{1,9}(\.0+|(\.\d+)?[eE]\+0\d)?")


@dataclass(frozen=True)
class Table:
    file: Path
    separator: str
    header_line: int
    headings: list[str]
    #: The place of each of HEADINGS that the table has.
    columns: dict[str, int]

    @classmethod
    def of(cls, file: Path) -> "Table | None":
        """None if no line at the file's start is a header. Lines above one are titles."""
        for number, line in enumerate(read_start(file).split("\n"), 1):
            for separator in SEPARATORS:
                headings = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                columns = _find_columns(headings)
                if "path" in columns and "identity" in columns:
                    return cls(file, separator, number, headings, columns)
        return None

    def unused(self) -> list[str]:
        return [
            f"the column {heading!r} of {self.file.name}"
            for at, heading in enumerate(self.headings)
            if heading.strip() and at not in self.columns.values()
        ]

    def listings(self) -> dict[Role, Listing]:
        """By the split column, or else by the file's name."""
        rows = dict(self._rows())
        # Such as a total, or units below the header.
        remarks = [where for where, row in rows.items() if not is_image(row["path"])]
        for where in remarks:
            del rows[where]
        if not rows:
            raise DataError(f"{self.file.name} names no image ({', '.join(IMAGE_SUFFIXES)})")
        # A column that is empty throughout is as good as absent.
        filled = [name for name in self.columns if any(row[name] for row in rows.values())]
        usual = ROLES.get(self.file.stem.lower(), "unsplit")
        listings: dict[Role, Listing] = {}
        for where, row in rows.items():
            role = _role(row["split"], where) if "split" in filled else usual
            if role not in listings:
                name = f"{self.file.name}: {role}" if "split" in filled else self.file.name
                listings[role] = Listing(name)
            if empty := [name for name in ("identity", *filled) if not row[name]]:
                listings[role].skipped.append((f"with no {empty[0]}", where))
            else:
                camera = _camera(row["camera"]) if "camera" in filled else None
                listings[role].add_listed(Entry(row["path"], row["identity"], camera), where)
        next(iter(listings.values())).skipped += [("with no image", where) for where in remarks]
        return listings

    def _rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each row's place in words, and its value in each column."""
        for number, cells in read_rows(self.file, self.separator, self.header_line + 1):
            where = f"{self.file.name} line {number}"
            if any(map(str.strip, cells[len(self.headings) :])):
                raise DataError(
                    f"{where} has more cells than the header; "
                    f"put quotes around a value that holds {self.separator!r}"
                )
            row = {name: _value(cells, at) for name, at in self.columns.items()}
            if any(row.values()) and cells != self.headings:
                yield where, row


def _value(cells: list[str], at: int) -> str:
    value = cells[at].strip() if at < len(cells) else ""
    return "" if NO_VALUE.fullmatch(value) else value


def _camera(cell: str) -> str:
    """Another spelling of its number must not make another camera."""
    return simplest(str(float(cell)) if NUMBER.fullmatch(cell) else cell)


def lists_images(file: Path) -> bool:
    start = read_start(file).lower()
    return any(suffix in start for suffix in IMAGE_SUFFIXES)


def _find_columns(headings: list[str]) -> dict[str, int]:
    bare = [re.sub(r"[\W_]", "", heading).lower() for heading in headings]
    found = {name: [bare.index(h) for h in known if h in bare] for name, known in HEADINGS.items()}
    return {name: places[0] for name, places in found.items() if places}


def _role(split: str, where: str) -> Role:
    if split.lower() in ROLES:
        return ROLES[split.lower()]
    hint = suggest(split, ["train", "validation", "query", "gallery", "test"])
    problem = f"{split!r} is not a split" if split else "the split is empty"
    raise DataError(f"{where}: {problem}; {hint}")
