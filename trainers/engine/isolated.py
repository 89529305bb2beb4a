"""Running a task in new processes, with no server."""

import multiprocessing
import secrets
import signal
import socket
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkServerContext
from typing import TypeVar

from trainers.engine.run import run
from trainers.network import LOOPBACK, interface_of
from trainers.protocol import Failed, Group, Metrics, Outcome, Report, Saved, Task

T = TypeVar("T")

#: A phase, and the step from which on the engine is asked to stop in it.
StopAt = tuple[str, int]


@dataclass(frozen=True)
class Transcript:
    reports: list[Report]

    def all(self, kind: type[T]) -> list[T]:
        return [report for report in self.reports if isinstance(report, kind)]

    @property
    def outcome(self) -> Report:
        return self.reports[-1]

    def checkpoint(self, step: int | None = None) -> Saved:
        """The newest, or the newest of a step."""
        return [saved for saved in self.all(Saved) if step in (None, saved.step)][-1]

    def series(self, *prefixes: str) -> dict[str, list[tuple[int, float]]]:
        found: dict[str, list[tuple[int, float]]] = {}
        for metrics in self.all(Metrics):
            for name, value in metrics.values.items():
                if name.startswith(prefixes):
                    found.setdefault(name, []).append((metrics.step, value))
        return found

    def rewound(self) -> "Transcript":
        """What a server keeps when the job goes back to its newest checkpoint."""
        settled = self.checkpoint().settled_step
        return Transcript(
            [r for r in self.reports if not (isinstance(r, Metrics) and r.step > settled)]
        )


def warm_forks() -> ForkServerContext:
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["trainers.engine.preload", __name__])
    forkserver.ensure_running()
    return forks


def run_isolated(task: Task, stop_at: StopAt | None = None, ranks: int = 1) -> Transcript:
    """What rank 0 reports, ended by any rank's failure. The last rank is the one asked to stop."""
    forks = warm_forks()
    with ExitStack() as stack:
        receivers = []
        for rank, own in enumerate(_rank_tasks(task, ranks, stack)):
            own.folder.mkdir(parents=True)
            receiver, sender = forks.Pipe(duplex=False)
            receivers.append(stack.enter_context(receiver))
            stop = stop_at if rank == ranks - 1 else None
            process = forks.Process(target=_run, args=(own, stop, sender))
            with sender:
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        reports: list[Report] = []
        while not reports or not isinstance(reports[-1], Outcome):
            ready = wait(receivers)
            receiver = next(each for each in receivers if each in ready)
            try:
                report = receiver.recv()
            except EOFError:
                report = Failed("killed", "its process died, or exited")
            if receiver is receivers[0] or isinstance(report, Failed):
                reports.append(report)
    return Transcript(reports)


def _rank_tasks(task: Task, ranks: int, stack: ExitStack) -> list[Task]:
    if ranks == 1:
        return [task]
    listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
    port, secret = listener.getsockname()[1], secrets.token_hex()
    group = Group(0, ranks, LOOPBACK, port, listener, interface_of(LOOPBACK), secret)
    return [task.of_rank(group, rank) for rank in range(ranks)]


def _run(task: Task, stop_at: StopAt | None, sender: Connection) -> None:
    sending = threading.Lock()

    def send(report: Report) -> None:
        with sending:
            sender.send(report)

    run(
        task, send, lambda phase, step: bool(stop_at and phase == stop_at[0] and step >= stop_at[1])
    )
    if task.group:
        signal.pause()
