"""Taking and printing figures."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

MIB = 2**20


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def show(what: str, value: float, unit: str, remark: str = "") -> None:
    print(f"  {what:52}{_number(value):>10} {unit:9} {remark}".rstrip(), flush=True)


def verdict(target: str, met: bool) -> str:
    return f"target {target}: {'met' if met else 'MISSED'}"


def compare(
    what: str, ours: float, unit: str, peer: str, theirs: float | None, target: float
) -> None:
    """More is better of a rate, and less of anything else."""
    if theirs is None:
        return show(what, ours, unit, f"{peer} was not run")
    ratio = ours / theirs if unit == "a second" else theirs / ours
    judged = verdict(f"{target:g}×", ratio >= target)
    return show(what, ours, unit, f"{peer}: {_number(theirs)}; {ratio:.1f}×; {judged}")


def milliseconds(action: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def pss_mib(*processes: psutil.Process) -> float:
    return sum(each.memory_full_info().pss for each in processes) / MIB


@dataclass
class Rise:
    mib: float = 0


@contextmanager
def memory_rise(process: psutil.Process) -> Iterator[Rise]:
    """The most by which the process's resident memory grows during the block."""
    rise, before, over = Rise(), process.memory_info().rss, threading.Event()

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while not over.wait(0.01):
                rise.mib = max(rise.mib, (process.memory_info().rss - before) / MIB)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield rise
    finally:
        over.set()
