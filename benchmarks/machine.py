"""The machine that a benchmark runs on, and the processes that it starts there."""

import os
import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil
import pynvml

CORES = os.cpu_count() or 1


def describe_machine(*libraries: str) -> str:
    info = Path("/proc/cpuinfo").read_text().splitlines() if psutil.LINUX else []
    names = (line.partition(": ")[2] for line in info if line.startswith("model name"))
    gpus = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        gpus = [pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))]
    return ", ".join(
        [
            *gpus,
            f"{CORES} cores of {next(names, platform.machine())}",
            f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
            f"Python {platform.python_version()}",
            *(f"{name} {version(name)}" for name in ("torch", *libraries)),
        ]
    )


def kill_with_children(pid: int | None) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for each in *process.children(recursive=True), process:
            with suppress(psutil.NoSuchProcess):
                each.kill()
