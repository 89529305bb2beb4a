"""A job that takes all memory is ended by its worker. The processes are real, the shortage not."""

import queue
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from tests.support.services import eventually
from workers import memory

MB = 10**6
#: For each line, it fills that many more megabytes.
HOG = "import sys\nheld = []\nfor line in sys.stdin: held.append(b'x' * int(line) * 10**6); print()"
#: Fills 40 megabytes, and becomes four processes that last until their input ends.
FORKER = "import os\nheld = b'x' * 40 * 10**6\nos.fork(); os.fork(); print(); os.read(0, 1)"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.mark.parametrize(
    ("group", "files", "reading"),
    [
        ("0::/a/b", {"a/b/memory.max": "max"}, (800, 1000)),
        (
            "0::/a/b",
            {"a/memory.max": 400, "a/memory.stat": "anon 90\nfile 300\nshmem 9"},
            (301, 400),
        ),
        ("0::/", {"memory.max": 900, "memory.stat": "anon 10\nshmem 0"}, (800, 1000)),
        (
            "4:memory:/a",
            {"memory/a/memory.limit_in_bytes": 400, "memory/a/memory.stat": "total_rss 70"},
            (330, 400),
        ),
    ],
)
def test_a_containers_limit_bounds_the_memory(tmp_path, monkeypatch, group, files, reading):
    machine = SimpleNamespace(available=800, total=1000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.read_memory(tmp_path) == reading


@pytest.mark.parametrize("before_mb", [0, 120])
def test_in_a_shortage_a_job_fails_only_once_it_is_large_and_growing(monkeypatch, before_mb):
    looks, free, failures = [], 100 * MB, queue.SimpleQueue()
    monkeypatch.setattr(memory, "read_memory", lambda: looks.append(1) or (free, 300 * MB))
    monkeypatch.setattr(memory, "LONGEST_SECONDS", 0.01)

    def fill(megabytes):
        print(megabytes, file=hog.stdin, flush=True)
        hog.stdout.readline()
        looks.clear()
        eventually(lambda: len(looks) > 3 or not failures.empty())

    with (
        subprocess.Popen([sys.executable, "-u", "-c", HOG], **PIPES) as hog,
        memory.watching_memory([hog.pid], failures.put),
    ):
        fill(before_mb)
        free = MB
        fill(0 if before_mb else 30)
        assert failures.empty()
        fill(100)
        assert failures.get(timeout=30).code == "out_of_memory"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux divides pages among processes")
def test_pages_that_forked_loaders_share_count_once(monkeypatch):
    looks, total, failures = [], 300 * MB, queue.SimpleQueue()
    monkeypatch.setattr(memory, "read_memory", lambda: looks.append(1) or (MB, total))
    with subprocess.Popen([sys.executable, "-u", "-c", FORKER], **PIPES) as job:
        assert job.stdout.read(4) == "\n" * 4
        with memory.watching_memory([job.pid], failures.put):
            eventually(lambda: len(looks) > 3 or not failures.empty())
            assert failures.empty()
            total = 90 * MB
            assert failures.get(timeout=30).code == "out_of_memory"
