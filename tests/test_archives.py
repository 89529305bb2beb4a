"""Archives as each system's own tools write them."""

import io
import struct
import tarfile
import tracemalloc
import unicodedata

import pytest

from app.errors import Problem
from app.services.archives import unpack
from app.settings import Settings
from tests.support.archives import zipped
from trainers.files import is_clutter, unwrap

FILES = {"gt.txt": "Größe/café.png\tcafé".encode(), "Größe/café.png": b"1", "Größe/año.png": b"2"}


def unflagged(files, encoding):
    """A zip whose names are in an encoding that it does not state."""
    names = [name.encode(encoding) for name in files]
    stand_ins = [chr(ord("A") + at) * len(name) for at, name in enumerate(names)]
    archive = zipped(dict(zip(stand_ins, files.values(), strict=True)))
    for stand_in, name in zip(stand_ins, names, strict=True):
        assert archive.count(stand_in.encode()) == 2
        archive = archive.replace(stand_in.encode(), name)
    return archive


def tarred(files):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


WRAPPED = {f"Données/{name}": content for name, content in FILES.items()}
MAC = {unicodedata.normalize("NFD", name): content for name, content in WRAPPED.items()}
MAC_CLUTTER = {"__MACOSX/._gt.txt": b"", ".DS_Store": b"", "Donne\u0301es/._gt.txt": b""}
BACKSLASHED = {
    name.replace("/", "\\"): data for name, data in ({"Données/": b""} | WRAPPED).items()
}
ARCHIVES = {
    "Linux": zipped(FILES),
    "Finder": unflagged(MAC | MAC_CLUTTER, "utf-8"),
    "tar on macOS": tarred({f"./{name}": data for name, data in (MAC | MAC_CLUTTER).items()}),
    "Explorer, American": unflagged(WRAPPED | {"Données/Thumbs.db": b""}, "cp437"),
    "Explorer, Western European": unflagged(WRAPPED, "cp850"),
    "PowerShell": zipped(BACKSLASHED),
    "an old Windows tool": unflagged(BACKSLASHED, "cp437"),
}


@pytest.mark.parametrize("maker", ARCHIVES)
def test_every_systems_archive_gives_the_same_dataset(tmp_path, maker):
    unpack(io.BytesIO(ARCHIVES[maker]), tmp_path, Settings())
    root = unwrap(tmp_path)
    files = (file for file in root.rglob("*") if file.is_file() and not is_clutter(file.name))
    assert {file.relative_to(root).as_posix(): file.read_bytes() for file in files} == FILES


@pytest.mark.parametrize(
    ("name", "encoding"), [("слово.png", "cp866"), ("文字.png", "gbk"), ("øl.png", "cp850")]
)
def test_names_in_another_code_page_are_refused_not_garbled(tmp_path, name, encoding):
    with pytest.raises(Problem, match="pack it again with UTF-8 names"):
        unpack(io.BytesIO(unflagged({name: b"1"}, encoding)), tmp_path, Settings())


@pytest.mark.parametrize("limit", [{"max_archive_files": 2}, {"max_unpacked_gb": 25e-9}])
def test_a_zip_past_a_limit_is_refused_before_any_file_is_written(tmp_path, limit):
    with pytest.raises(Problem, match=next(iter(limit)).upper()):
        unpack(io.BytesIO(zipped(dict.fromkeys("abc", bytes(10)))), tmp_path, Settings(**limit))
    assert not list(tmp_path.iterdir())


def test_a_zip_that_understates_its_entries_is_refused_in_little_memory(tmp_path):
    one = zipped({"a": b""})
    start, end = one.index(b"PK\x01\x02"), one.index(b"PK\x05\x06")
    directory = one[start:end] * 200_000
    ending = b"PK\x05\x06" + struct.pack("<4H2LH", 0, 0, 1, 1, len(directory), start, 0)
    archive = io.BytesIO(one[:start] + directory + ending)
    tracemalloc.start()
    try:
        with pytest.raises(Problem, match="over 50,000 entries"):
            unpack(archive, tmp_path, Settings(max_archive_files=50_000))
        assert tracemalloc.get_traced_memory()[1] < len(directory) / 2
    finally:
        tracemalloc.stop()
