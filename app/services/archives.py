"""Unpacking an uploaded zip or tar, which is trusted in nothing."""

import errno
import lzma
import shutil
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, BinaryIO, Self, cast

from app.errors import Problem, TooLarge
from app.settings import GB, Settings
from trainers.files import inside

#: What the readers raise for a damaged, encrypted or exotic archive.
DAMAGED = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)
#: What the file system says to entries that collide or cannot be named; None is gzip's and bz2's.
BAD_ENTRY = (
    None,
    errno.EEXIST,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ENAMETOOLONG,
    errno.EILSEQ,
    errno.EINVAL,
)
MAX_DEPTH = 64
UTF8_FLAG = 0x800
#: A zip's directory is counted in blocks, and each counts as at least so many entries.
BLOCK_BYTES, BLOCK_ENTRIES = 2**20, 1000
#: What code pages 437 and 850 agree on. Windows writes one of them in Western countries.
WESTERN_LETTERS = frozenset("ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜáíóúñÑß")


class BadArchive(Problem):
    def __init__(self, detail: str) -> None:
        super().__init__(422, "bad_archive", detail)


@dataclass(frozen=True)
class Entry:
    name: str
    #: Neither reader yields more than this, whatever the data holds.
    size: int
    is_link: bool
    #: None for a folder.
    open: Callable[[], IO[bytes] | None] | None


def unpack(archive: BinaryIO, folder: Path, settings: Settings) -> None:
    unpack_entries(_entries(archive, settings), folder, settings)


def unpack_entries(entries: Iterable[Entry], folder: Path, settings: Settings) -> None:
    size, files, name = 0, 0, ""
    try:
        for count, entry in enumerate(entries, 1):
            size, name = size + entry.size, entry.name
            _check_limits(settings, count, size)
            files += _extract(entry, folder)
    except UnicodeDecodeError:
        raise BadArchive(
            "the archive's file names are in a code page that it does not name; "
            "pack it again with UTF-8 names (in 7-Zip, with the parameter cu=on)"
        ) from None
    except (*DAMAGED, OSError) as error:
        if isinstance(error, OSError) and error.errno not in BAD_ENTRY:
            raise
        cause = getattr(error, "strerror", None) or error
        raise BadArchive(
            f"cannot unpack the archive{f' at {name!r}' if name else ''}: {cause}"
        ) from None
    if not files:
        raise BadArchive("the archive holds no files")


def _check_limits(settings: Settings, entries: int, size: int) -> None:
    if size > settings.max_unpacked_gb * GB:
        raise TooLarge(
            f"the archive unpacks to over {settings.max_unpacked_gb:g} GB "
            "(TRAINDOCK_MAX_UNPACKED_GB)"
        )
    if entries > settings.max_archive_files:
        raise TooLarge(
            f"the archive has over {settings.max_archive_files:,} entries "
            "(TRAINDOCK_MAX_ARCHIVE_FILES)"
        )


def _extract(entry: Entry, folder: Path) -> bool:
    # macOS stores an accent apart from its letter.
    path = inside(unicodedata.normalize("NFC", entry.name))
    if path is None:
        raise BadArchive(
            f"the entry {entry.name!r} leaves the archive's folder; use relative paths"
        )
    if path.count("/") >= MAX_DEPTH:
        raise BadArchive(f"the entry {entry.name[:200]!r} lies over {MAX_DEPTH} folders deep")
    if entry.is_link:
        raise BadArchive(
            f"the entry {entry.name!r} is a link or a device; zip packs the files themselves"
        )
    source = entry.open() if entry.open else None
    if source is None:
        return False
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    with source, open(folder / path, "xb") as out:
        shutil.copyfileobj(source, out)
    return True


def is_archive(file: BinaryIO) -> bool:
    try:
        return _is_zip(file) or tarfile.is_tarfile(file)
    except DAMAGED:
        return True  # Unpacking it says what is wrong.


def _is_zip(file: BinaryIO) -> bool:
    # Not is_zipfile: it looks at the end, where a tar may hold a zip.
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return start in (b"PK\x03\x04", b"PK\x05\x06")


def _zip_name(info: zipfile.ZipInfo) -> str:
    """A name that is not flagged as UTF-8 is so from macOS, and in a code page from Windows."""
    name = info.filename
    if info.flag_bits & UTF8_FLAG or name != info.orig_filename:  # An extra field gave the name.
        return name
    try:
        return name.encode("cp437").decode()
    except UnicodeDecodeError:
        if all(each.isascii() or each in WESTERN_LETTERS for each in name):
            return name
        raise


def _entries(archive: BinaryIO, settings: Settings) -> Iterator[Entry]:
    if _is_zip(archive):
        with zipfile.ZipFile(cast(BinaryIO, _CountedZip(archive, settings))) as zipped:
            infos = zipped.infolist()
            _check_limits(settings, len(infos), sum(info.file_size for info in infos))
            for info, name in zip(infos, list(map(_zip_name, infos)), strict=True):
                opener = None if name.endswith(("/", "\\")) else partial(zipped.open, info)
                yield Entry(name, info.file_size, stat.S_ISLNK(info.external_attr >> 16), opener)
    elif tarfile.is_tarfile(archive):
        with tarfile.open(fileobj=archive, tarinfo=_WholeTarInfo) as tar:
            while member := tar.next():
                special = not (member.isfile() or member.isdir())
                yield Entry(member.name, member.size, special, partial(tar.extractfile, member))
    else:
        raise BadArchive("the body is not a zip or tar file; send one raw: curl -T data.zip URL")


class _CountedZip:
    """zipfile holds all entries in memory before it tells their number, which a zip can misstate.

    Its one large read is of their directory, so they are counted there.
    """

    def __init__(self, file: BinaryIO, settings: Settings) -> None:
        self._file, self._settings = file, settings

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        if size > BLOCK_BYTES:
            start, entries = self._file.tell(), 0
            for _ in range(size // BLOCK_BYTES):
                entries += max(self._file.read(BLOCK_BYTES).count(b"PK\x01\x02"), BLOCK_ENTRIES)
                _check_limits(self._settings, entries, 0)
            self._file.seek(start)
        return self._file.read(size)


class _WholeTarInfo(tarfile.TarInfo):
    """tarfile takes a cut or damaged header for the archive's end, and would drop the rest."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if tar.offset and str(error) != "end of file header":
                raise tarfile.ReadError("it is cut short or damaged") from None
            raise
