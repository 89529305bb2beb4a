"""How fast training goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Speedometer:
    """Times the steps of one logging window, without validation and other breaks."""

    def __init__(self) -> None:
        self._began = self._window_began = time.perf_counter()
        self._all_steps = self._steps = self._samples = 0
        self._waited = 0.0

    def count(self, samples: int, waited_seconds: float) -> None:
        if not self._all_steps:
            # The first step's start-up cost says nothing about the time that is left.
            self._began = time.perf_counter()
        self._all_steps += 1
        self._steps += 1
        self._samples += samples
        self._waited += waited_seconds

    @contextmanager
    def stopped(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._window_began += time.perf_counter() - began

    def close(self) -> dict[str, float]:
        """Call it once the device has caught up."""
        now = time.perf_counter()
        seconds = now - self._window_began
        values = {
            "speed/samples_per_second": self._samples / seconds,
            "speed/step_seconds": seconds / self._steps,
            "speed/data_wait_seconds": self._waited / self._steps,
        }
        self._window_began, self._steps, self._samples, self._waited = now, 0, 0, 0.0
        return values

    def eta_seconds(self, steps_left: int) -> float | None:
        if self._all_steps < 2:
            return None
        return steps_left * (time.perf_counter() - self._began) / (self._all_steps - 1)
