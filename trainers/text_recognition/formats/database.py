"""The LMDB layout of clovaai's benchmark, which PARSeq and most later work share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb

from trainers.errors import DataError
from trainers.text_recognition.formats.entries import Entry, Flaw

DATA_FILE = "data.mdb"


class Database:
    """LMDB allows a process to open a folder once. Any thread may then read."""

    def __init__(self, folder: Path, name: str) -> None:
        self._name = name
        try:
            self._environment = lmdb.open(
                str(folder), readonly=True, lock=False, readahead=False, meminit=False
            )
        except lmdb.Error as error:
            why = str(error).removeprefix(f"{folder}: ")
            raise DataError(f"{name} is not a readable LMDB: {why}") from None
        pages = self._environment.info()["last_pgno"] + 1
        # Reading a mapped file past its end would kill the process.
        if (folder / DATA_FILE).stat().st_size < pages * self._environment.stat()["psize"]:
            self.close()
            raise DataError(f"the LMDB {name} is cut short; copy its {DATA_FILE} again")

    def close(self) -> None:
        self._environment.close()

    @contextmanager
    def _reading(self) -> Iterator[lmdb.Transaction]:
        """A damaged page shows only when it is read."""
        try:
            with self._environment.begin() as reading:
                yield reading
        except lmdb.Error as error:
            raise DataError(
                f"the LMDB {self._name} is damaged ({error}); copy its {DATA_FILE} again"
            ) from None

    def image(self, record: int) -> bytes:
        """Empty if there is none."""
        with self._reading() as reading:
            return bytes(reading.get(b"image-%09d" % record) or b"")

    def __iter__(self) -> Iterator[Entry | Flaw]:
        """The labels lie together in key order, so this touches no image."""
        with self._reading() as reading:
            stated = bytes(reading.get(b"num-samples") or b"").strip()
            if not stated.isdigit() or int(stated) > self._environment.stat()["entries"]:
                raise DataError(
                    f"the LMDB {self._name} needs a num-samples key with its number of crops, "
                    "beside image-000000001, label-000000001 and so on"
                )
            cursor = reading.cursor()
            for record in range(1, int(stated) + 1):
                key = b"label-%09d" % record
                if not (cursor.next() and cursor.key() == key) and not cursor.set_key(key):
                    yield Flaw(record, "without a label", key.decode())
                    continue
                value = bytes(cursor.value())
                try:
                    yield record, (), value.decode()
                except UnicodeDecodeError:
                    yield Flaw(
                        record, "with a label that is not UTF-8", value.decode(errors="replace")
                    )
