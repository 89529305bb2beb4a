import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from trainers.cache import Cache
from trainers.errors import JobError


def fill(folder):
    (folder / "data").write_bytes(bytes(100))


def test_an_entry_is_built_once_for_all_who_ask_at_once(tmp_path):
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.7)
        fill(folder)

    def use(_):
        with Cache(tmp_path).entry("a", build) as folder:
            return len((folder / "data").read_bytes())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(4))) == [100] * 4
    assert len(builds) == 1


def test_a_failed_build_leaves_no_entry(tmp_path):
    def build(folder):
        fill(folder)
        raise OSError("cut short")

    with pytest.raises(OSError, match="cut short"), Cache(tmp_path).entry("a", build):
        pass
    assert not list(tmp_path.rglob("data"))


def test_the_least_recently_used_go_first_but_none_in_use(tmp_path):
    cache = Cache(tmp_path, limit_bytes=350)
    with cache.entry("held", fill):
        for key in "old", "reused", "reused", "new":
            time.sleep(0.02)
            with cache.entry(key, fill):
                pass
    assert {file.parent.name for file in tmp_path.rglob("data")} == {"held", "reused", "new"}


def test_nothing_is_left_of_evicted_and_failed_entries(tmp_path):
    cache = Cache(tmp_path, limit_bytes=0)
    with pytest.raises(ZeroDivisionError), cache.entry("failed", lambda _: 1 / 0):
        pass
    for key in "old", "new":
        with cache.entry(key, fill):
            pass
    assert {file.stem for file in tmp_path.iterdir()} == {"new"}


def test_an_entry_in_use_survives_any_race_with_its_removal(tmp_path):
    def use(_):
        cache = Cache(tmp_path)
        cache.discard("a")
        with cache.entry("a", fill) as folder:
            cache.discard("a")
            return len((folder / "data").read_bytes())

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(use, range(60))) == {100}


def test_a_workspace_counts_against_the_limit_as_it_grows(tmp_path):
    cache = Cache(tmp_path, limit_bytes=150)
    with cache.workspace("compiled") as folder:
        fill(folder)
    with cache.workspace("compiled"):
        (folder / "data").rename(folder / "earlier")
        fill(folder)
    assert not list(tmp_path.iterdir())


def test_room_is_made_by_eviction_unless_the_disk_is_too_small_anyway(tmp_path):
    cache = Cache(tmp_path, limit_bytes=150)
    with cache.entry("old", fill):
        pass
    with pytest.raises(JobError, match=r"caching films needs 1.1e\+09 GB in .* GB free"):
        cache.make_room(10**18, "films")
    assert cache.size("old") == 100
    cache.make_room(100, "films")
    assert cache.size("old") == 0
