import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from trainers.cache import Cache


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
    cache = Cache(tmp_path, limit_bytes=250)
    with cache.entry("held", fill):
        for key in "old", "reused", "reused", "new":
            time.sleep(0.02)
            with cache.entry(key, fill):
                pass
    assert {file.parent.name for file in tmp_path.rglob("data")} == {"held", "reused", "new"}
