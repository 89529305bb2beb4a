"""Milliseconds a training step: the engine beside the same network under Lightning.

python -m benchmarks.training [--preset toolbox_crnn ...] [--steps 300]

The engine runs with data loading and logging on. Each figure comes from a new
process, and is the median over logging windows after the first third of the steps.
"""

import argparse
import json
import math
import multiprocessing
import os
import platform
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from trainers.cache import Cache
from trainers.config import overlay
from trainers.engine.run import run
from trainers.protocol import Failed, Metrics, Notice, Report, Task
from trainers.registry import TRAINERS
from trainers.text_recognition.sample import write_sample

WINDOW = 10
SAMPLES = 20_000


@dataclass(frozen=True)
class Case:
    preset: str
    changes: dict[str, Any]
    steps: int
    device: str
    folder: Path

    def config(self, **more: Any) -> Any:
        descriptor = TRAINERS["text_recognition"]
        values = overlay(
            descriptor.presets[self.preset], {"log_every": WINDOW} | self.changes | more
        )
        return descriptor.config.model_validate(values)


@dataclass(frozen=True)
class Timing:
    step_ms: float
    first_window_seconds: float
    peak_gb: float

    @classmethod
    def of(cls, began: float, window_ends: list[float], device: str) -> "Timing":
        ends = window_ends[len(window_ends) // 3 :]
        step_ms = statistics.median(b - a for a, b in pairwise(ends)) / WINDOW * 1000
        peak = torch.cuda.max_memory_allocated() / 1e9 if device == "cuda" else math.nan
        return cls(step_ms, window_ends[0] - began, peak)


def time_engine(case: Case, **changes: Any) -> Timing:
    """The start of the preset's own run."""
    began, ends = time.perf_counter(), []

    def listen(report: Report) -> None:
        if isinstance(report, Metrics) and "train/loss" in report.values:
            ends.append(time.perf_counter())
        elif isinstance(report, Notice):
            print(f"  notice: {report.message}")
        elif isinstance(report, Failed):
            raise RuntimeError(report.message)

    with tempfile.TemporaryDirectory() as attempt:
        task = Task(
            "train",
            TRAINERS["text_recognition"],
            case.config(**changes).model_dump(mode="json"),
            case.folder / "words",
            Path(attempt),
            Cache(case.folder / "cache"),
            case.device,
            min(8, cores()),
        )
        run(task, listen, lambda _phase, step: step >= case.steps)
    return Timing.of(began, ends, case.device)


def time_lightning(case: Case, tuned: bool) -> Timing:
    from benchmarks.peer import fit

    began = time.perf_counter()
    ends = fit(case.config(), case.folder, case.device, case.steps, WINDOW, tuned)
    return Timing.of(began, ends, case.device)


def cores() -> int:
    return os.cpu_count() or 1


CONTENDERS: dict[str, Callable[[Case], Timing]] = {
    "traindock": time_engine,
    "traindock-graphs": partial(time_engine, cuda_graphs=True),
    "traindock-compiled": partial(time_engine, cuda_graphs=True, compile=True),
    "lightning": partial(time_lightning, tuned=False),
    "lightning-tuned": partial(time_lightning, tuned=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", nargs="+", default=["toolbox_crnn"])
    parser.add_argument("--config", type=json.loads, default={}, help="JSON laid over the preset")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    hardware = torch.cuda.get_device_name() if device == "cuda" else platform.machine()
    print(
        f"{hardware}, {cores()} cores, torch {torch.__version__}, Lightning {version('lightning')}"
    )
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["trainers.engine.run", "torch._dynamo", "lightning"])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "words").mkdir()
        write_sample(folder / "words", SAMPLES)
        print(f"{'':40}{'ms a step':>10}{f's to step {WINDOW}':>14}{'peak GB':>9}")
        for preset in arguments.preset:
            case = Case(preset, {"charset": 36} | arguments.config, arguments.steps, device, folder)
            for name in arguments.only:
                with ProcessPoolExecutor(1, forks) as process:
                    timing = process.submit(CONTENDERS[name], case).result()
                figures = "{:10.2f}{:14.1f}{:9.1f}".format(*astuple(timing))
                print(f"{preset:18}{name:22}{figures}", flush=True)


if __name__ == "__main__":
    main()
