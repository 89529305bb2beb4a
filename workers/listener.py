"""Reading a job process's reports and output into a bounded buffer."""

import codecs
import os
import threading
import time
from multiprocessing.connection import wait

from trainers.protocol import Died, Outcome, Progress, Report, Saved
from workers.processes import JobProcess

#: While the database or the storage is away, reports wait here. When it is full the job waits.
BUFFER_SIZE = 100_000
#: A checkpoint that waits takes disk space, so few may.
CHECKPOINT_WEIGHT = BUFFER_SIZE // 8
CHARACTERS_PER_WEIGHT = 500
TICK_SECONDS = 0.25


#: Text is output for the log.
Item = Report | str


class Listener:
    """Its last item is an outcome."""

    def __init__(self, process: JobProcess, stall_seconds: float) -> None:
        self._process, self._stall_seconds = process, stall_seconds
        self._items: list[Item] = []
        self._weight = 0
        self._closed = False
        self._change = threading.Condition()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        os.set_blocking(process.output.fileno(), False)
        self._thread = threading.Thread(target=self._listen, name="listener", daemon=True)
        self._thread.start()

    def take(self, timeout: float) -> list[Item]:
        with self._change:
            self._change.wait_for(lambda: self._items, timeout)
            items, self._items, self._weight = self._items, [], 0
            self._change.notify_all()
        return items

    def hurry(self, seconds: float) -> None:
        """A job that was asked to stop gets less time to show that it lives."""
        self._stall_seconds = min(self._stall_seconds, seconds)

    def close(self) -> None:
        """Kills the process, if it still lives."""
        with self._change:
            self._closed = True
            self._change.notify_all()
        self._process.kill()
        self._thread.join()

    def _put(self, item: Item) -> None:
        with self._change:
            self._change.wait_for(lambda: self._weight < BUFFER_SIZE or self._closed)
            if isinstance(item, Progress) and self._items and isinstance(self._items[-1], Progress):
                self._items.pop()
            elif isinstance(item, str):
                self._weight += 1 + len(item) // CHARACTERS_PER_WEIGHT
            else:
                self._weight += CHECKPOINT_WEIGHT if isinstance(item, Saved) else 1
            self._items.append(item)
            self._change.notify_all()

    def _listen(self) -> None:
        ending = self._read_reports()
        while self._read_output():
            pass
        self._put(ending)

    def _read_reports(self) -> Outcome:
        process = self._process
        # Counted, not read from a clock, which would also run while this worker is frozen.
        silence = 0.0
        while silence < self._stall_seconds:
            began = time.monotonic()
            ready = wait([process.reports, process.output, process.sentinel], TICK_SECONDS)
            silence += min(time.monotonic() - began, TICK_SECONDS)
            if process.output in ready:
                self._read_output()
            try:
                if process.reports.poll():
                    report, silence = process.reports.recv(), 0.0
                    if isinstance(report, Outcome):
                        return report
                    self._put(report)
                elif process.sentinel in ready:
                    raise EOFError
            except (EOFError, OSError):
                process.kill()
                return Died(process.describe_end())
        self._put(f"no progress for {self._stall_seconds:g} s; the job's threads are at:\n")
        process.dump_stacks()
        time.sleep(1)
        process.kill()
        return Died(f"the job made no progress for {self._stall_seconds:g} s", stalled=True)

    def _read_output(self) -> bool:
        try:
            data = os.read(self._process.output.fileno(), 2**16)
        except BlockingIOError:
            return False
        if text := self._decoder.decode(data):
            self._put(text)
        return bool(data)
