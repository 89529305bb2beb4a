"""Processes that make batches, for code that holds the GIL or draws from global generators.

The job forks a keeper, which must not use CUDA. It opens the data once, forks the loaders,
which so share it, and ends them all when one ends. Each thread of the job that wants a batch takes
a slot, and whichever loader is free fills it.
"""

import io
import math
import mmap
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from queue import LifoQueue
from typing import Any

import torch
from torch import Tensor

from trainers.engine import own_code
from trainers.errors import JobError, RankLost

FORKS = multiprocessing.get_context("fork")
#: Only the pages that a batch touches are real. Tensors beyond it go through the pipe.
SLOT_BYTES = 2**30
ALIGNMENT = 64
#: So that no loader waits while the job copies a batch out.
SPARE_SLOTS = 2
WAIT_SECONDS = 0.1
#: As shells have it: an exit status above this is a signal's number.
SIGNALLED = 128

#: Opens the data. Gives the function that makes a batch, and what the job should know of the data.
Opener = Callable[[], tuple[Callable[..., Any], Any]]
#: A tensor in shared memory: its first byte, shape and type.
Place = tuple[int, torch.Size, torch.dtype]


def _at(memory: Tensor, place: Place) -> Tensor:
    start, shape, dtype = place
    return memory[start : start + shape.numel() * dtype.itemsize].view(dtype).view(shape)


class Packer(pickle.Pickler):
    """Puts tensors into `memory`, and only their places into the pickle."""

    def __init__(self, file: io.BytesIO, memory: Tensor) -> None:
        super().__init__(file)
        self._memory, self._used = memory, 0

    def persistent_id(self, value: Any) -> Place | None:
        is_dense = isinstance(value, Tensor) and value.layout == torch.strided
        if not is_dense or self._used + value.nbytes > len(self._memory):
            return None
        place = self._used, value.shape, value.dtype
        self._used += math.ceil(value.nbytes / ALIGNMENT) * ALIGNMENT
        _at(self._memory, place).copy_(value.detach())
        return place


class Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, memory: Tensor, pin: bool) -> None:
        super().__init__(file)
        self._memory, self._pin = memory, pin

    def persistent_load(self, place: Place) -> Tensor:
        shared = _at(self._memory, place)
        return torch.empty(shared.shape, dtype=shared.dtype, pin_memory=self._pin).copy_(shared)


class Slot:
    """A pipe whose answers carry their tensors in shared memory, which is used again and again.

    It is anonymous, so a container's small /dev/shm does not limit it.
    """

    def __init__(self) -> None:
        self.ours, self.theirs = FORKS.Pipe()
        self._memory = torch.frombuffer(mmap.mmap(-1, SLOT_BYTES), dtype=torch.uint8)

    def answer(self, work: Callable[[], Any]) -> None:
        try:
            Packer(message := io.BytesIO(), self._memory).dump((work(), None))
        except Exception as error:
            known = (error.code, str(error)) if isinstance(error, JobError) else None
            failure = *(known or ("trainer_error", own_code.explain(error))), traceback.format_exc()
            pickle.dump((None, failure), message := io.BytesIO())
        self.theirs.send_bytes(message.getvalue())

    def receive(self, pin: bool) -> Any:
        value, failure = Unpacker(io.BytesIO(self.ours.recv_bytes()), self._memory, pin).load()
        if failure:
            code, message, trace = failure
            error = JobError(code, message)
            error.add_note(f"In a loader process:\n{trace}")
            raise error
        return value


class Loaders:
    def __init__(self, open_data: Opener, count: int, *, pin: bool) -> None:
        self._pin, self._ending = pin, threading.Lock()
        self._slots = [Slot() for _ in range(count + SPARE_SLOTS)]
        self._free: LifoQueue[int] = LifoQueue()
        for number in range(len(self._slots)):
            self._free.put(number)
        # A call is one byte, a slot's number. Only the job can write, so its end ends the loaders.
        calls, self._calls = FORKS.Pipe(duplex=False)
        self._gone, alive = FORKS.Pipe(duplex=False)
        self._keeper = FORKS.Process(target=self._keep, args=(open_data, count, calls, alive))
        self._keeper.start()
        for theirs in calls, alive, *(slot.theirs for slot in self._slots):
            theirs.close()

    @property
    def slots(self) -> int:
        """How many threads can wait for a batch at once."""
        return len(self._slots)

    def opened(self, waiting: Callable[[], None]) -> Any:
        """What `open_data` had to say. Call it once, before `fetch`."""
        while not wait([self._slots[0].ours], WAIT_SECONDS):
            waiting()
        return self._receive(self._slots[0])

    def fetch(self, *arguments: Any) -> Any:
        slot = self._slots[number := self._free.get()]
        try:
            with suppress(BrokenPipeError, ConnectionResetError):  # Receiving will say why.
                os.write(self._calls.fileno(), bytes([number]))
                slot.ours.send(arguments)
            return self._receive(slot)
        finally:
            self._free.put(number)

    def _receive(self, slot: Slot) -> Any:
        if slot.ours in wait([slot.ours, self._gone]):
            with suppress(EOFError, OSError):
                return slot.receive(self._pin)
        with self._ending:
            self._keeper.join()
        status = _status(self._keeper.exitcode)
        if status == SIGNALLED + signal.SIGKILL:
            raise RankLost("a loader was killed; if memory ran out, lower config.loader_workers")
        how = signal.strsignal(status - SIGNALLED) if status > SIGNALLED else f"exit {status}"
        raise JobError("loader_died", f"a process died while it read the dataset: {how}")

    def close(self) -> None:
        self._calls.close()
        self._keeper.kill()
        with self._ending:
            self._keeper.join()

    def _keep(self, open_data: Opener, count: int, calls: Connection, alive: Connection) -> None:
        for ours in self._calls, self._gone, *(slot.ours for slot in self._slots):
            ours.close()
        torch.set_num_threads(1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        loaders = []

        def start() -> Any:
            make_batch, about = open_data()
            for _ in range(count):
                loaders.append(FORKS.Process(target=self._load, args=(make_batch, calls, alive)))
                loaders[-1].start()
            return about

        with suppress(OSError):  # The job is gone.
            self._slots[0].answer(start)
        if loaders:
            ended = wait([each.sentinel for each in loaders])
            first = next(each for each in loaders if each.sentinel in ended)
            first.join()
            for each in loaders:
                each.kill()
            raise SystemExit(_status(first.exitcode))

    def _load(self, make_batch: Callable[..., Any], calls: Connection, alive: Connection) -> None:
        alive.close()
        with suppress(EOFError, OSError):  # The job is gone.
            while call := os.read(calls.fileno(), 1):
                slot = self._slots[call[0]]
                arguments = slot.theirs.recv()
                slot.answer(lambda: make_batch(*arguments))  # noqa: B023


def _status(exit_code: int | None) -> int:
    return SIGNALLED - exit_code if exit_code and exit_code < 0 else exit_code or 0
