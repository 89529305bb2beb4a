"""A training step of every trainer: the engine beside the same networks under Lightning.

Each figure comes from a new process. The engine runs with its default settings, and with data
loading, logging and checkpoints on. On a CPU the networks are those of the `small` presets.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

from benchmarks.workloads import DEVICE, FULL, LONG, SMALL, Workload, describe_machine, run
from trainers.protocol import Metrics, Task

WORKLOADS = FULL if DEVICE == "cuda" else SMALL
WINDOW, WARMUP = 5, 20
MEMORY = "system/gpu_memory_gb" if DEVICE == "cuda" else "system/ram_gb"

Contender = Callable[[Task, int], list[Metrics]]


def traindock(task: Task, steps: int) -> list[Metrics]:
    return run(task, steps).all(Metrics)


def lightning(task: Task, steps: int, *, tuned: bool) -> list[Metrics]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_fit, task, steps, tuned).result()


def _fit(task: Task, steps: int, tuned: bool) -> list[Metrics]:
    from benchmarks.peer import fit

    return fit(task, steps, tuned)


CONTENDERS: dict[str, Contender] = {
    "traindock": traindock,
    "tuned": partial(lightning, tuned=True),
    "lightning": partial(lightning, tuned=False),
}


def start(contender: Contender, workload: Workload, folder: Path) -> float:
    """Seconds until the first steps are done, with nothing compiled before."""
    task, began = workload.task(folder, **LONG, log_every=WINDOW), time.time()
    return contender(task, WINDOW)[0].time - began


def measure(contender: Contender, workload: Workload, folder: Path) -> dict[str, float]:
    steps = WARMUP + workload.steps
    saved_at = steps - workload.steps // 3
    task = workload.task(folder, **LONG, log_every=2 * WINDOW, checkpoint_every=saved_at)
    began = time.time()
    windows = contender(task, steps)
    timed = [each for each in windows if each.step >= WARMUP]
    step = statistics.median((b.time - a.time) / (b.step - a.step) for a, b in pairwise(timed))
    figures = {
        "ms a step": 1000 * step,
        "GB": max(each.values[MEMORY] for each in windows),
        "warm s": windows[0].time - began,
    }
    if contender is traindock:
        waits = [each.values["speed/data_wait_seconds"] for each in timed[1:]]
        before = next(each for each in reversed(timed) if each.step <= saved_at)
        lost = timed[-1].time - before.time - step * (timed[-1].step - before.step)
        figures["data %"] = 100 * statistics.fmean(waits) / step
        figures["saving %"] = 100 * max(0, lost) / task.config["checkpoint_seconds"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--together", type=int, default=1, help="cold starts made at a time")
    parser.add_argument("--folder", type=Path, help="keeps the data and the compiled code")
    arguments = parser.parse_args()
    print(f"{describe_machine()}, Lightning {version('lightning')}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        cases = [(name, who) for name in arguments.workloads for who in arguments.contenders]
        for name in arguments.workloads:
            WORKLOADS[name].write_inputs(folder)
        with ThreadPoolExecutor(arguments.together) as pool:
            cold = {
                (name, who): pool.submit(start, CONTENDERS[who], WORKLOADS[name], folder)
                for name, who in cases
                if who != "lightning"
            }
        for name, who in cases:
            figures = measure(CONTENDERS[who], WORKLOADS[name], folder)
            if (name, who) in cold:
                figures["cold s"] = cold[name, who].result()
            line = "".join(f"{value:8.1f} {unit}" for unit, value in figures.items())
            print(f"{name:18}{who:10}{line}", flush=True)


if __name__ == "__main__":
    main()
