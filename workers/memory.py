"""Ending a job that takes all memory, before the system picks a process to kill.

A limit on the job's address space would not do: CUDA and mapped datasets reserve far more than
they use, and macOS enforces none.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from app.settings import GB
from trainers.protocol import Failed
from workers.cgroups import control_groups

#: Shares of all memory. It is short when less than this is free.
RESERVE = 0.05
#: A job is the cause if it holds this much, and this much more than it ever did before that.
LARGE, GROWN = 1 / 3, 0.005
#: Faster than a job fills memory, so that the next look comes in time.
BYTES_PER_SECOND = 20 * GB
SHORTEST_SECONDS, LONGEST_SECONDS = 0.02, 1
#: By version: the file with a group's limit, and the counters of what it cannot give back.
GROUP_MEMORY = {
    1: ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
    2: ("memory.max", ("anon", "shmem")),
}


def read_memory(root: Path = Path("/")) -> tuple[int, int]:
    """Bytes free and in all, of the machine or of the group that has the least left."""
    machine = psutil.virtual_memory()
    readings = [(machine.available, machine.total)]
    for version, folder in control_groups(root):
        limit_file, counters = GROUP_MEMORY[version]
        with suppress(OSError, ValueError):  # No such controller, or "max".
            if (limit := int((folder / limit_file).read_text())) < machine.total:
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                readings.append((limit - sum(int(stat.get(each, 0)) for each in counters), limit))
    return min(readings)


def _resident(process: psutil.Process) -> int:
    """Without mapped files, whose pages the system can drop."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


def _share_of_resident(process: psutil.Process) -> int:
    """Forked loaders have most pages in common. Linux can divide those, by walking every page."""
    with suppress(OSError):
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        if found := re.search(r"Pss_Anon: *([0-9]+) kB", rollup):
            return int(found[1]) * 1024
    return _resident(process)


def _held_by(pids: list[int], measure: Callable[[psutil.Process], int]) -> int:
    """With their children."""
    held = 0
    for pid in pids:
        with suppress(psutil.Error):
            for process in (first := psutil.Process(pid)), *first.children(recursive=True):
                held += measure(process)
    return held


@contextmanager
def watching_memory(pids: list[int], fail: Callable[[Failed], None]) -> Iterator[None]:
    done = threading.Event()
    threading.Thread(target=_watch, args=(pids, fail, done), name="memory", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(pids: list[int], fail: Callable[[Failed], None], done: threading.Event) -> None:
    usual, pause, unmeasured = 0, 0.0, 0.0
    while not done.wait(pause):
        free, total = read_memory()
        pause = min(max(free / BYTES_PER_SECOND, SHORTEST_SECONDS), LONGEST_SECONDS)
        if free >= RESERVE * total:
            if (unmeasured := unmeasured + pause) >= LONGEST_SECONDS:
                usual, unmeasured = max(usual, _held_by(pids, _resident)), 0
        elif (
            _held_by(pids, _resident) > max(LARGE * total, usual + GROWN * total)
            and (held := _held_by(pids, _share_of_resident)) > LARGE * total
        ):
            message = (
                f"the job ran out of memory, holding {held / GB:.1f} of its worker's "
                f"{total / GB:.1f} GB; resume it with a larger config.accumulate, "
                "or submit a smaller batch, image or network"
            )
            fail(Failed("out_of_memory", message))
            return
