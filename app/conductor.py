"""Keeps the running sweeps moving. Every server does; the database keeps them from colliding."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from app.backend import Backend
from app.database import UNAVAILABLE
from app.errors import NotFound
from app.services.sweeps.conducting import advance, read_pulses
from app.services.sweeps.views import is_busy
from app.storage import StorageUnavailable

log = logging.getLogger(__name__)

#: Between looks. A trial trains on until the look after its rung.
BUSY_SECONDS, IDLE_SECONDS = 0.1, 2
WAIT_SECONDS = 0.25
#: Before a sweep whose move went wrong is tried again.
RETRY_SECONDS = 5


class Conductor:
    def __init__(self, backend: Backend, ring: Callable[[], None]) -> None:
        self._backend, self._ring = backend, ring
        #: Each running sweep's pulse when it last had no move left, or when it went wrong.
        self._settled: dict[str, list[Any]] = {}
        self._troubled: dict[str, float] = {}
        self._woken, self._closed = asyncio.Event(), False

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        """Ends every wait."""
        self._closed = True

    async def run(self) -> None:
        while True:
            self._woken.clear()
            pause: float = IDLE_SECONDS
            with suppress(*UNAVAILABLE):
                pause = await asyncio.to_thread(self.look)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), pause)

    def look(self) -> float:
        """One move for each sweep that has news. Returns the seconds until the next look."""
        with self._backend.database.read() as session:
            pulses = read_pulses(session)
        self._settled = {k: pulse for k, pulse in self._settled.items() if pulse == pulses.get(k)}
        self._troubled = {k: end for k, end in self._troubled.items() if end > time.monotonic()}
        due = [each for each in pulses if each not in self._settled and each not in self._troubled]
        for sweep_id in due:
            try:
                if not advance(self._backend, sweep_id):
                    self._settled[sweep_id] = pulses[sweep_id]
            except Exception as error:
                if not isinstance(error, (*UNAVAILABLE, StorageUnavailable, NotFound)):
                    log.exception("cannot advance sweep %s", sweep_id)
                self._troubled[sweep_id] = time.monotonic() + RETRY_SECONDS
            self._ring()
        if any(each not in self._settled for each in due):
            return 0
        return BUSY_SECONDS if pulses else IDLE_SECONDS

    async def wait_until_idle(self, sweep_id: str, seconds: float) -> None:
        def look() -> bool:
            with self._backend.database.read() as session:
                return is_busy(session, sweep_id)

        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self._closed and await asyncio.to_thread(look):
            await asyncio.sleep(min(WAIT_SECONDS, seconds))
