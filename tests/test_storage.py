"""A bucket's ways, which are not a folder's."""

import pytest
from fsspec import filesystem

from app.storage import RemoteStorage, StorageUnavailable
from trainers.cache import Cache

NAMES = "a/1.png", "a/[1].png", "a/*.png", "a/2.png", "ab/1.png"


@pytest.fixture
def storage(tmp_path):
    """fsspec's own code reads the patterns, so a bucket in memory shows it as S3 does."""
    remote = filesystem("memory")
    storage = RemoteStorage(remote, str(tmp_path), Cache(tmp_path))
    storage.write_marker("ours")
    for name in NAMES:
        remote.pipe_file(f"{tmp_path}/jobs/{name}", b"")
    return storage


@pytest.mark.parametrize(
    ("key", "gone"),
    [("a/[1].png", NAMES[1:2]), ("a/*.png", NAMES[2:3]), ("a", NAMES[:4]), ("b", ())],
)
def test_a_name_is_never_a_pattern(storage, key, gone):
    storage.delete(f"jobs/{key}")
    assert set(storage.keys("jobs")) == {f"jobs/{name}" for name in NAMES if name not in gone}


def test_a_removal_that_is_refused_is_not_taken_for_done(storage, monkeypatch):
    def refuse(*_):
        raise PermissionError("Access Denied")

    monkeypatch.setattr(type(filesystem("memory")), "rm", lambda *_, **__: [])  # As s3fs does.
    monkeypatch.setattr(type(filesystem("memory")), "rm_file", refuse)
    with pytest.raises(StorageUnavailable, match="Access Denied"):
        storage.delete("jobs/a")
