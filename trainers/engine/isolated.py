"""Running a task in a new process, with no server."""

import multiprocessing
import threading
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TypeVar

from trainers.engine.run import run
from trainers.protocol import Metrics, Outcome, Report, Saved, Task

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


def run_isolated(task: Task, stop_at: StopAt | None = None) -> Transcript:
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload([__name__, "torch._dynamo"])
    task.folder.mkdir(parents=True)
    receiver, sender = forks.Pipe(duplex=False)
    process = forks.Process(target=_run, args=(task, stop_at, sender))
    with sender:
        process.start()
    reports: list[Report] = []
    try:
        while not reports or not isinstance(reports[-1], Outcome):
            reports.append(receiver.recv())
    finally:
        receiver.close()
        process.kill()
        process.join()
    return Transcript(reports)


def _run(task: Task, stop_at: StopAt | None, sender: Connection) -> None:
    sending = threading.Lock()

    def send(report: Report) -> None:
        with sending:
            sender.send(report)

    run(
        task, send, lambda phase, step: bool(stop_at and phase == stop_at[0] and step >= stop_at[1])
    )
