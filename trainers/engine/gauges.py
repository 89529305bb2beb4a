"""What a job uses of its machine."""

import math
import time
from contextlib import suppress
from statistics import fmean

import psutil
import torch

from trainers.engine import ranks

READ_SECONDS = 1
GB = 10**9


class Gauges:
    def __init__(self, device: torch.device) -> None:
        self._device, self._process = device, psutil.Process()
        self._process.cpu_percent()  # Each reading covers the time since the one before.
        self._values: dict[str, float] = {}
        self._read_at = -math.inf

    def values(self) -> dict[str, float]:
        """Means over the ranks."""
        if time.monotonic() - self._read_at >= READ_SECONDS:
            self._values, self._read_at = self._read(), time.monotonic()
        readings = ranks.collect(self._values)
        return {
            f"system/{name}": fmean(each[name] for each in readings if name in each)
            for name in self._values
        }

    def _read(self) -> dict[str, float]:
        values = {
            "cpu_percent": self._process.cpu_percent(),
            "ram_gb": self._process.memory_info().rss / GB,
        }
        if self._device.type == "cuda":
            from pynvml import NVMLError

            values["gpu_memory_gb"] = torch.cuda.memory_reserved() / GB
            with suppress(NVMLError):  # Some GPUs and drivers do not tell.
                values["gpu_percent"] = torch.cuda.utilization()
        return values
