"""Reading the reports and output of an attempt's processes into a bounded buffer."""

import codecs
import math
import os
import textwrap
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait

from app.settings import Settings
from trainers.protocol import Died, Failed, Outcome, Progress, Report, Saved
from workers.processes import JobProcess

#: While the database or the storage is away, reports wait here. When it is full the job waits.
BUFFER_SIZE = 100_000
#: A checkpoint that waits takes disk space, so few may.
CHECKPOINT_WEIGHT = BUFFER_SIZE // 8
CHARACTERS_PER_WEIGHT = 500
TICK_SECONDS = 0.25
#: A step on several devices may take this many leases, or times the longest one so far.
LEASES_FOR_A_STEP = 4
STEP_FACTOR = 10


#: Text is output for the log.
Item = Report | str


class Listener:
    """Takes in rank 0's reports, and of other ranks only output and failures.

    Its last item is an outcome.
    """

    def __init__(self, processes: list[JobProcess], settings: Settings) -> None:
        self._processes = processes
        self._stall_seconds = settings.stall_seconds
        self._least_seconds = LEASES_FOR_A_STEP * settings.lease_seconds
        self._items: list[Item] = []
        self._weight = 0
        self._closed = False
        self._change = threading.Condition()
        self._threads = [
            threading.Thread(target=self._listen, args=[each], name="listener", daemon=True)
            for each in processes
        ]
        for thread in self._threads:
            thread.start()

    def take(self, timeout: float) -> list[Item]:
        with self._change:
            self._change.wait_for(lambda: self._items, timeout)
            items, self._items, self._weight = self._items, [], 0
            self._change.notify_all()
        return items

    def hurry(self, seconds: float) -> None:
        """A job that was asked to stop gets less time to show that it lives."""
        self._stall_seconds = min(self._stall_seconds, seconds)

    def fail(self, failure: Failed) -> None:
        """End the job at once, with this as its outcome, even if the buffer is full."""
        with self._change:
            if not self._closed:
                self._items.append(failure)
            self._closed = True
            self._change.notify_all()
        for process in self._processes:
            process.kill()

    def close(self) -> None:
        """Kills the processes that still live."""
        with self._change:
            self._closed = True
            self._change.notify_all()
        for process, thread in zip(self._processes, self._threads, strict=True):
            process.kill()
            thread.join()

    def _put(self, item: Item) -> None:
        with self._change:
            self._change.wait_for(lambda: self._weight < BUFFER_SIZE or self._closed)
            if self._closed:
                return
            if isinstance(item, Progress) and self._items and isinstance(self._items[-1], Progress):
                self._items.pop()
            elif isinstance(item, str):
                self._weight += 1 + len(item) // CHARACTERS_PER_WEIGHT
            else:
                self._weight += CHECKPOINT_WEIGHT if isinstance(item, Saved) else 1
            self._items.append(item)
            self._closed = isinstance(item, Outcome)
            self._change.notify_all()

    def _listen(self, process: JobProcess) -> None:
        output = Output(process, self._put)
        ending = self._read_reports(process, output)
        while output.read():
            pass
        if not process.rank or isinstance(ending, Failed | Died):
            self._put(ending)

    def _read_reports(self, process: JobProcess, output: "Output") -> Outcome:
        pace = Pace(self._least_seconds if process.group and not process.rank else math.inf)
        # Counted, not read from a clock, which would also run while this worker is frozen.
        silence = 0.0
        while silence < (limit := min(self._stall_seconds, pace.patience)):
            began = time.monotonic()
            ready = wait([process.reports, process.output, process.sentinel], TICK_SECONDS)
            silence += min(time.monotonic() - began, TICK_SECONDS)
            if process.output in ready:
                output.read()
            try:
                if process.reports.poll():
                    report = process.reports.recv()
                    pace.note(report, silence)
                    silence = 0.0
                    if isinstance(report, Outcome):
                        return report
                    if not process.rank:
                        self._put(report)
                elif process.sentinel in ready:
                    raise EOFError
            except (EOFError, OSError):
                process.kill()
                return Died(process.describe_end())
        self._put(f"no progress for {limit:.0f} s; the job's threads are at:\n")
        for each in self._processes:
            each.dump_stacks()
        time.sleep(1)
        return Died(f"the job made no progress for {limit:.0f} s", stalled=True)


class Pace:
    """A rank that hangs in training holds up all, and so shows as one step that is far too long."""

    def __init__(self, least_seconds: float) -> None:
        self._least_seconds, self._longest_gap = least_seconds, 0.0
        self._first_step: int | None = None
        self._training = self._under_way = False

    def note(self, report: Report, gap_seconds: float) -> None:
        if self._training:
            self._longest_gap = max(self._longest_gap, gap_seconds)
        if isinstance(report, Progress):
            self._training = report.phase == "training"
            if self._training and self._first_step is None:
                self._first_step = report.step
            self._under_way = self._training and report.step != self._first_step

    @property
    def patience(self) -> float:
        limit = max(self._least_seconds, STEP_FACTOR * self._longest_gap)
        return limit if self._under_way else math.inf


class Output:
    def __init__(self, process: JobProcess, put: Callable[[str], None]) -> None:
        self._descriptor, self._put = process.output.fileno(), put
        self._prefix = f"rank {process.rank}: " if process.rank else ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        os.set_blocking(self._descriptor, False)

    def read(self) -> bool:
        try:
            data = os.read(self._descriptor, 2**16)
        except BlockingIOError:
            return False
        if text := self._decoder.decode(data):
            self._put(textwrap.indent(text, self._prefix))
        return bool(data)
