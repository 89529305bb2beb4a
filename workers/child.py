"""The inside of a job process."""

import faulthandler
import logging
import os
import pkgutil
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from trainers.engine import own_code
from trainers.errors import JobError
from trainers.imports import uncollected
from trainers.protocol import Failed, Report, Task

#: Makes the process print the Python stack of each of its threads.
DUMP_SIGNAL = signal.SIGUSR1


@dataclass(frozen=True)
class Errand:
    """A call that a worker must not make itself, since it runs a plugin's code."""

    #: As `module:name`.
    function: str
    arguments: tuple[Any, ...]

    def run(self) -> Any:
        try:
            return pkgutil.resolve_name(self.function)(*self.arguments)
        except JobError as error:
            if error.__cause__:
                traceback.print_exception(error.__cause__)
            return Failed(error.code, str(error))
        except Exception as error:
            traceback.print_exc()
            return Failed("trainer_error", own_code.explain(error))


def main(pipe: Connection, output: Connection, listener: socket.socket | None) -> None:
    os.setsid()
    for descriptor in 1, 2:
        os.dup2(output.fileno(), descriptor)
    sys.stdout = sys.stderr = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)
    faulthandler.enable()
    faulthandler.register(DUMP_SIGNAL)
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(format="%(asctime)s  %(message)s", datefmt="%Y-%m-%dT%H:%M:%SZ")
    logging.getLogger("trainers").setLevel(logging.INFO)
    with suppress(OSError):
        # When memory runs out, Linux should kill this process and not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})

    task: Task | Errand
    task, os.environ["CUDA_VISIBLE_DEVICES"] = pipe.recv()
    if isinstance(task, Errand):
        pipe.send(task.run())
        return
    if task.group:
        task = replace(task, group=replace(task.group, listener=listener))
        if task.group.rank:
            logging.getLogger("trainers").setLevel(logging.WARNING)
    sending = threading.Lock()

    def send(report: Report) -> None:
        with sending:
            pipe.send(report)

    def listen() -> None:
        pipe.poll(None)  # The only message after the task says stop.
        stop.set()

    threading.Thread(target=listen, name="listener", daemon=True).start()
    # Imported here so that the worker can name this function without loading torch.
    with uncollected():
        from trainers.engine.run import run

    run(task, send, lambda _phase, _step: stop.is_set())
    while task.group:  # Until it is killed, or the other ranks would report its exit as the cause.
        signal.pause()
