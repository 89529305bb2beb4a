"""A training step of every trainer: the engine beside the same networks under Lightning.

The engine runs with its default settings, and with data loading, logging and checkpoints on.
On a CPU the networks are those of the `small` presets.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.machine import describe_machine, kill_with_children
from benchmarks.peer import fit
from benchmarks.workloads import DEVICE, FULL, LONG, SMALL, Workload
from trainers.config import TrainerConfig
from trainers.engine.run import run
from trainers.protocol import Failed, Metrics, Report, Saved, Task

WORKLOADS = FULL if DEVICE == "cuda" else SMALL
WINDOW, WARMUP = 10, 20
MEMORY = "system/gpu_memory_gb" if DEVICE == "cuda" else "system/ram_gb"
CHECKPOINT_SECONDS = TrainerConfig.model_fields["checkpoint_seconds"].default

Figures = dict[str, float]
Case = tuple[str, str]


class Stopwatch:
    """Hears a run's reports. After the warm-up, it holds the run until it has the machine alone."""

    def __init__(self, steps: int, parent: Connection) -> None:
        self._steps, self._parent, self._began = steps, parent, time.time()
        self._windows: list[Metrics] = []
        self._saved = False

    def hear(self, report: Report) -> None:
        if isinstance(report, Failed):
            raise RuntimeError(report.message)
        self._saved |= isinstance(report, Saved)
        if not isinstance(report, Metrics):
            return
        self._windows.append(report)
        if report.step == WARMUP:
            self._parent.send(self._windows[0].time - self._began)
            self._parent.recv()
        is_ours = "speed/data_wait_seconds" in report.values
        if self._saved if is_ours else report.step == self._steps:
            self._parent.send(self._figures(is_ours))
            self._parent.recv()

    def _figures(self, is_ours: bool) -> Figures:
        timed = [each for each in self._windows if WARMUP < each.step <= self._steps]
        step = statistics.median(b.time - a.time for a, b in pairwise(timed)) / WINDOW
        figures = {"ms a step": 1000 * step, "GB": max(w.values[MEMORY] for w in self._windows)}
        if is_ours:
            waits = [each.values["speed/data_wait_seconds"] for each in timed[1:]]
            before, after = timed[-1], self._windows[-1]
            lost = after.time - before.time - step * (after.step - before.step)
            figures["% data"] = 100 * statistics.fmean(waits) / step
            figures["% saving"] = 100 * max(0, lost) / CHECKPOINT_SECONDS
        return figures


def traindock(task: Task, _steps: int, hear: Callable[[Report], None]) -> None:
    task.folder.mkdir()
    run(task, hear, lambda *_: False)


CONTENDERS = {
    "traindock": traindock,
    "tuned": partial(fit, tuned=True),
    "lightning": partial(fit, tuned=False),
}


def contend(who: str, workload: Workload, folder: Path, parent: Connection) -> None:
    """Its one checkpoint follows the timed steps."""
    steps = WARMUP + WINDOW + workload.steps
    saving = {"checkpoint_every": steps, "checkpoint_seconds": 10**6}
    task = workload.task(folder, **LONG, **saving, log_every=WINDOW)
    CONTENDERS[who](task, steps, Stopwatch(steps, parent).hear)


def race(cases: list[Case], folder: Path, *, timed: bool) -> Iterator[tuple[Case, Figures]]:
    """Each in a new process. They start side by side, and are then timed one at a time."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["benchmarks.peer", "trainers.engine.run", "torch._dynamo"])
    runs = {}
    for name, who in cases:
        ours, theirs = forks.Pipe()
        process = forks.Process(target=contend, args=(who, WORKLOADS[name], folder, theirs))
        with theirs:
            process.start()
        runs[name, who] = process, ours
    starts = {case: _answer(pipe) for case, (_, pipe) in runs.items()}
    for case, (process, pipe) in runs.items():
        figures = None
        if starts[case] and timed:
            pipe.send("go")
            figures = _answer(pipe)
        kill_with_children(process.pid)
        process.join()
        if starts[case]:
            yield case, (figures or {}) | {"s cold" if timed else "s warm": starts[case]}


def _answer(pipe: Connection) -> Any:
    """None from a process that has failed, and has printed why."""
    with suppress(EOFError):
        return pipe.recv()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--together", type=int, default=1, help="runs that start side by side")
    parser.add_argument("--folder", type=Path, help="keeps the data and the compiled code")
    arguments = parser.parse_args()
    print(describe_machine("lightning"))
    # Rivals follow each other, since a shared machine's speed drifts.
    cases = [(name, who) for name in arguments.workloads for who in arguments.contenders]
    compiled = [case for case in cases if case[1] != "lightning" and DEVICE == "cuda"]
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        for name in arguments.workloads:
            WORKLOADS[name].write_inputs(folder)
        for waiting, timed in (cases, True), (compiled, False):
            for at in range(0, len(waiting), arguments.together):
                wave = waiting[at : at + arguments.together]
                for (name, who), figures in race(wave, folder, timed=timed):
                    line = "".join(f"{value:8.1f} {unit}" for unit, value in figures.items())
                    print(f"{name:18}{who:10}{line}", flush=True)


if __name__ == "__main__":
    main()
