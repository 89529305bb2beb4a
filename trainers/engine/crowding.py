"""Keeping a CPU job fast when other programs want its cores too.

GNU OpenMP's threads spin while they wait for each other. On free cores that halves a small step;
once two of them share a core, each spins its time slice away and a step takes a hundred times as
long. OpenMP stops spinning while it has more threads than there are cores, so for as long as the
job is crowded, a team of idle threads is kept. Results are the same either way.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch

from trainers.engine.threads import openmp, side_threads

LOOK_SECONDS = 0.25
#: Shares of the time that the job's threads together stood in line for a core.
CROWDED, CLEAR = 0.5, 0.1


@contextmanager
def adapting_to_crowds() -> Iterator[None]:
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(done,), name="crowding", daemon=True)
    # Only Linux tells of waiting, and only there does torch use GNU's OpenMP.
    if torch.get_num_threads() > 1 and Path("/proc/self/schedstat").exists():
        watcher.start()
    try:
        yield
    finally:
        done.set()


def _watch(done: threading.Event) -> None:
    with ExitStack() as idle_team:
        crowded, waited, looked_at = False, _seconds_in_line(), time.monotonic()
        while not done.wait(LOOK_SECONDS):
            before, waited = waited, _seconds_in_line()
            began, looked_at = looked_at, time.monotonic()
            share = (waited - before) / (looked_at - began)
            if share > CROWDED and not crowded:
                # The team lives as long as the thread that started it.
                idle_team.enter_context(side_threads(1, "idle")).submit(_start_team)
                crowded = True
            elif share < CLEAR and crowded:
                idle_team.close()
                crowded = False


def _start_team() -> None:
    openmp().limit(limits=len(os.sched_getaffinity(0)) + 1)
    torch.ones(2**17)  # Large enough to be filled in parallel.


def _seconds_in_line() -> float:
    nanoseconds = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # The thread has ended.
            nanoseconds += int(file.read_text().split()[1])
    return nanoseconds / 1e9
