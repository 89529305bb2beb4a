"""A source's labels, read once into columns that later jobs open at once."""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np

from trainers.cache import cache_key
from trainers.engine.columns import Strings, append_numbers, append_strings, map_numbers
from trainers.engine.context import Context
from trainers.engine.data_report import Source
from trainers.engine.images import Picture
from trainers.engine.stamps import FILES_PER_TASK, find_stamped, stamp, stamps
from trainers.files import Finder
from trainers.text_recognition.formats.database import DATA_FILE, Database
from trainers.text_recognition.formats.doctr import read_label_object
from trainers.text_recognition.formats.entries import Entry, Flaw
from trainers.text_recognition.formats.lists import LabelList
from trainers.text_recognition.formats.sidecars import pair_up, read_sidecars
from trainers.text_recognition.image_root import find_image_root, first_names, resolve
from trainers.text_recognition.layout import Layout
from trainers.text_recognition.search import Origin

#: Part of the cache key: raise it when reading changes.
CACHE_VERSION = 1
ENTRIES_PER_WRITE = 50_000
ILLEGIBLE = "###"
CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
UNITS = {"lmdb": "record", "list": "line", "json": "entry", "sidecars": "image"}


class Index:
    """A row for each image with a legible label. Images that share a line share a number, and
    are one sample: the first row stands for it."""

    def __init__(self, origin: Origin, layout: Layout, context: Context) -> None:
        self.name, self._origin, self._context = layout.name(origin), origin, context
        self._root, self._find = layout.root, Finder(layout.root)
        self._database: Database | None = None
        entries, self._image_root, version = self._open()
        places = origin, self._root, self._image_root
        self.key = cache_key("labels", CACHE_VERSION, places, version)
        folder = context.cached(self.key, lambda folder: self._write(entries, folder))
        self.labels, self.numbers = Strings(folder / "labels"), map_numbers(folder / "numbers")
        #: Relative to the dataset; a database has none.
        self.images = None if self._database else Strings(folder / "images")
        about = json.loads((folder / "about.json").read_text())
        self.count: int = about["used"]
        #: Of the content, so it survives copying the dataset.
        self.digest: str = about["digest"]
        self._about = about

    def _open(self) -> tuple[Iterable[Entry | Flaw], Path, object]:
        """The entries, unread; the folder that their images start from; and their version."""
        origin, context = self._origin, self._context
        if origin.kind == "lmdb":
            self._database = Database(origin.path, self.name)
            context.callback(self._database.close)
            return self._database, origin.path, stamp(str(origin.path / DATA_FILE))
        if origin.kind == "sidecars":
            assert origin.images
            pairs = []
            for pair in pair_up(origin.images, origin.path):
                pairs.append(pair)
                if len(pairs) % FILES_PER_TASK == 0:
                    context.advance()
            version = pairs, stamps([file for _, file in pairs if file], context)
            return read_sidecars(pairs), origin.images, version
        read = LabelList if origin.kind == "list" else read_label_object
        stamped = stamp(str(origin.path))

        def write_names(folder: Path) -> None:
            (folder / "names.json").write_text(json.dumps(first_names(read(origin.path))))

        # Even the first entries can take reading the whole file: JSON, or telling quotes apart.
        folder = context.cached(cache_key("names", CACHE_VERSION, origin, stamped), write_names)
        names = json.loads((folder / "names.json").read_text())
        images = origin.images or find_image_root(origin, names, self._root)
        return read(origin.path), images, stamped

    def _write(self, entries: Iterable[Entry | Flaw], folder: Path) -> None:
        source = Source(self.name)
        rows = self._rows(entries, source)
        digest = hashlib.sha256()
        while True:
            chunk = list(islice(rows, ENTRIES_PER_WRITE))
            append_numbers(folder / "numbers", [row[0] for row in chunk])
            append_strings(folder / "images", [row[1] for row in chunk])
            append_strings(folder / "labels", [row[2] for row in chunk])
            self._context.advance()
            if not chunk:
                break
        for column in "images", "labels":
            with open(folder / column, "rb") as written:
                digest.update(hashlib.file_digest(written, "sha256").digest())
        about = source.as_json() | {"digest": digest.hexdigest()}
        (folder / "about.json").write_text(json.dumps(about))

    def _rows(
        self, entries: Iterable[Entry | Flaw], source: Source
    ) -> Iterator[tuple[int, str, str]]:
        start, root = os.path.abspath(self._image_root), os.path.abspath(self._root)
        for entry in entries:
            if isinstance(entry, Flaw):
                source.skip(entry.reason, f"{self._at(entry.number)}: {entry.text[:120]!r}")
                continue
            number, names, label = entry
            # No picture shows whether a space may be broken, or that a label had a byte order mark.
            label = label.replace("\xa0", " ").replace("\ufeff", "").strip()
            label = unicodedata.normalize("NFC", label)
            images = [resolve(name, start, root) for name in names]
            if not label:
                reason = "with an empty label"
            elif ILLEGIBLE in label:
                reason = "marked illegible"
            elif not label.isprintable() and CONTROL.search(label):
                reason = "with a tab, a line break or a third column in the label"
            elif None in images:
                reason = "with a path outside the dataset"
            else:
                source.used += 1
                for image in images or [""]:
                    yield number, image or "", label
                continue
            shown = " ".join(repr(part[:120]) for part in (*names[:1], label))
            source.skip(reason, f"{self._at(number)}: {shown}")

    def report(self) -> Source:
        """Enter the source into the job's data report."""
        source = self._context.report.source(self.name)
        source.recall(self._about)
        source.use(self.count)
        return source

    def _at(self, number: int) -> str:
        return f"{self.name} {UNITS[self._origin.kind]} {number}"

    def where(self, row: int) -> str:
        """Such as "gt.txt line 41: train/7.png"."""
        place = self._at(self.numbers[row])
        return f"{place}: {self.images[row]}" if self.images else place

    @cached_property
    def samples(self) -> np.ndarray:
        """The first row of each."""
        if self.count == len(self.numbers):
            return np.arange(self.count)
        return np.flatnonzero(np.diff(self.numbers, prepend=0))

    def choose(self, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """One of each sample's rows, by draws in [0, 1)."""
        if self.count == len(self.numbers):
            return rows
        choices = self.numbers.searchsorted(self.numbers[rows], "right") - rows
        chosen: np.ndarray = rows + (draws * choices).astype(np.int64)
        return chosen

    def picture(self, row: int) -> Picture:
        if self._database:
            return BytesIO(self._database.image(self.numbers[row]))
        assert self.images
        return self._find(self.images[row])

    def pictures_version(self) -> str:
        """Changes when any picture does. For files, that takes a look at each."""
        if not self.images:
            return self.key
        return find_stamped(self._root, list(self.images), self._context)[1]
