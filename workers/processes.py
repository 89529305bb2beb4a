"""Job processes: forked from a warm server, and killed with their worker."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from multiprocessing import forkserver, resource_tracker, util
from pathlib import Path
from typing import Any

from trainers.protocol import Task
from workers import child

FORKS = multiprocessing.get_context("forkserver")
#: Waits for the worker's end of its input to close, then kills the job's process group. It is a
#: process of its own because no thread runs while C code holds the GIL.
WATCHER = """trap '' INT TERM; read _; kill -s KILL -- "-$1" "$1" 2>/dev/null"""


def warm_up(folder: Path) -> None:
    """Start the forkserver importing torch, which takes seconds that no job should wait."""
    # Its socket's folder outlives a killed worker, so the next start removes it.
    note = folder / "socket-folder"
    if note.exists() and Path(left := note.read_text()).name.startswith("pymp-"):
        shutil.rmtree(left, ignore_errors=True)
    note.write_text(util.get_temp_dir())

    # On macOS, a process forked from one that has used the system's frameworks may crash in them.
    warm = [child.__name__, "trainers.engine.preload"]
    FORKS.set_forkserver_preload([] if sys.platform == "darwin" else warm)
    # Or a user's own `trainers` or `workers` in the current folder would be imported.
    os.environ["PYTHONSAFEPATH"] = "1"
    os.environ["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
    resource_tracker.ensure_running()
    # The forkserver inherits the mask, so a signal to the whole group cannot cut a save short.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def replace_forkserver() -> None:
    """Have the next job start a new one. A cleaner of temporary files may have taken its socket."""
    server: Any = forkserver._forkserver
    if server._forkserver_pid and not os.path.exists(server._forkserver_address):
        os.makedirs(util.get_temp_dir(), mode=0o700, exist_ok=True)
        os.kill(server._forkserver_pid, signal.SIGKILL)


class JobProcess:
    def __init__(self, task: Task | child.Errand, visible_gpus: str) -> None:
        self.reports, theirs = FORKS.Pipe()
        self.output, their_output = FORKS.Pipe(duplex=False)
        self.group, self.rank, listener = None, 0, None
        if isinstance(task, Task) and task.group:
            self.group, self.rank = task.group, task.group.rank
            # Only a process's arguments can carry a socket.
            listener = task.group.listener
            task = replace(task, group=replace(task.group, listener=None))
        self._process = FORKS.Process(target=child.main, args=(theirs, their_output, listener))
        with theirs, their_output:
            self._process.start()
        assert self._process.pid
        self.pid, self.sentinel = self._process.pid, self._process.sentinel
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", WATCHER, "traindock-watcher", str(self.pid)],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        # Only now, so that no work runs unwatched.
        self._send((task, visible_gpus))

    def _send(self, message: object) -> None:
        with suppress(OSError):
            self.reports.send(message)

    def ask_to_stop(self) -> None:
        self._send(None)

    def dump_stacks(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, child.DUMP_SIGNAL)
            os.kill(self.pid, signal.SIGCONT)

    def kill(self) -> None:
        """With all that it started."""
        assert self._watcher.stdin
        self._watcher.stdin.close()
        if self._watcher.wait() < 0:  # Someone killed the watcher.
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def describe_end(self, who: str = "the job's process") -> str:
        """Waits for it."""
        self._process.join()
        code = self._process.exitcode or 0
        who = f"the job's rank {self.rank}" if self.group else who
        if code == -signal.SIGKILL:
            return f"{who} was killed, perhaps for lack of memory"
        if code < 0:
            return f"{who} died: {signal.strsignal(-code)}"
        return f"{who} exited with status {code} before it had finished"

    def close(self) -> None:
        self.kill()
        self._process.join()
        self._process.close()
        self.reports.close()
        self.output.close()
