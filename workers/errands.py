"""Running a plugin's code for a worker, in a process that may hang, crash or print."""

import logging
import threading
import time
from contextlib import closing
from multiprocessing.connection import wait
from typing import Any

from trainers.errors import BrokenPlugin, JobError
from trainers.protocol import Failed
from workers.child import Errand
from workers.listener import TICK_SECONDS, Output
from workers.patience import Abandoned
from workers.processes import JobProcess
from workers.recorder import printable

log = logging.getLogger(__name__)

OUTPUT_KEPT = 8000
MESSAGE_KEPT = 1000


def run_errand(errand: Errand, what: str, seconds: float, give_up: threading.Event) -> Any:
    """Its result, or JobError. It gets no GPU, and what it prints goes to the worker's log."""
    printed = ""

    def keep(text: str) -> None:
        nonlocal printed
        printed = (printed + text)[-OUTPUT_KEPT:]

    with closing(JobProcess(errand, "")) as process:
        output = Output(process, keep)
        result = _follow(process, output, seconds, give_up)
        process.kill()
        output.read()
    if printed.strip():
        log.info("%s printed:\n%s", what, printable(printed.rstrip()))
    if isinstance(result, Failed):
        message = printable(result.message[:MESSAGE_KEPT])
        raise (
            BrokenPlugin(message)
            if result.code == "broken_plugin"
            else JobError(result.code, message)
        )
    return result


def _follow(process: JobProcess, output: Output, seconds: float, give_up: threading.Event) -> Any:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if give_up.is_set():
            raise Abandoned
        ready = wait([process.reports, process.output, process.sentinel], TICK_SECONDS)
        output.read()
        try:
            if process.reports.poll():
                return process.reports.recv()
            if process.sentinel in ready:
                raise EOFError
        except (EOFError, OSError):
            process.kill()
            return Failed("trainer_error", process.describe_end("its process"))
    process.dump_stacks()
    wait([process.output], 1)
    time.sleep(TICK_SECONDS)
    problem = f"it has not finished after {seconds:g} s; the worker's log shows where it hangs"
    return Failed("trainer_error", problem)
