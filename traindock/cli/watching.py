"""Showing a job as it runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from traindock import types
from traindock.cli import wording
from traindock.cli.exits import status_of
from traindock.cli.terminal import COLOURS, console, inert, print_fields, print_json, say
from traindock.client import Client
from traindock.errors import ApiError, Unreachable

QUEUE_POLL_SECONDS = 0.5
#: Without a terminal, how often a line stands in for the bar.
LINE_SECONDS = 30
SCORES_SHOWN = 4


class Display:
    """A bar, and above it a line for each validation and each turn in the job's life."""

    def __init__(self, job: types.Job) -> None:
        self._terminal = console(stderr=True).is_terminal
        self.bar = Progress(
            TextColumn("{task.description:<10}", markup=False),
            BarColumn(bar_width=24),
            TextColumn("{task.fields[detail]}", markup=False, table_column=Column(overflow="crop")),
            console=console(stderr=True),
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
        )
        self._task = self.bar.add_task(job["status"], total=None, detail="")
        self._deciding = job["best"]["name"] if job["best"] else None
        self._loss, self._waiting_for, self._last_line = "", "", time.monotonic()

    def queued(self, reason: str) -> None:
        self.bar.update(self._task, description="queued", detail=inert(reason))
        if reason and reason != self._waiting_for and not self._terminal:
            self._say(f"queued, {reason}")
        self._waiting_for = reason

    def show(self, event: types.Event) -> None:
        if event["type"] == "progress":
            self._progress(event)
        elif event["type"] == "metrics":
            self._metrics(event["step"], event["values"])
        elif event["type"] == "status" and event["status"] not in types.FINAL:
            status, reason = event["status"], event["reason"]
            self.bar.update(self._task, description=inert(status), detail="")
            if reason or status == "paused":
                line = f"{status}: {reason}" if reason else status
                self._say(line, "dim" if status == "running" else "yellow")
        elif event["type"] == "rewind":
            self._say(f"back to the checkpoint at step {event['step']}", "yellow")
        elif event["type"] == "notice":
            self._say(event["message"], "yellow")

    def _progress(self, now: types.Progress) -> None:
        step, total, speed = now["step"], now["total_steps"], now["samples_per_second"]
        done = now["phase_done"] if not total else step / total
        parts = [
            f"{step}/{total}" if total else "" if done is None else f"{done:.0%}",
            self._loss,
            "" if now["eta_seconds"] is None else f"{wording.duration(now['eta_seconds'])} left",
            f"{wording.value(speed)} samples/s" if speed else "",
        ]
        phase, detail = inert(now["phase"] or "running"), "  ".join(filter(None, parts))
        # A bar pulses until it has a total.
        known = None if done is None else 1
        self.bar.update(self._task, description=phase, total=known, completed=done, detail=detail)
        if not self._terminal and time.monotonic() - self._last_line > LINE_SECONDS:
            self._say(f"{phase}  {detail}")

    def _metrics(self, step: int, values: dict[str, float | None]) -> None:
        if "train/loss" in values:
            self._loss = f"loss {wording.value(values['train/loss'])}"
        names = [name for name in values if name.startswith("validation/")]
        if shown := sorted(names, key=lambda name: name != self._deciding)[:SCORES_SHOWN]:
            scores = (f"{name.partition('/')[2]} {wording.value(values[name])}" for name in shown)
            self._say(f"step {step:>6}  {self._loss:<13}  validation: {'  '.join(scores)}")

    def _say(self, line: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        say(line, style)


def watch(client: Client, job: types.Job) -> types.EndEvent:
    """Show the job on stderr until it has ended."""
    display = Display(job)
    try:
        if console(stderr=True).is_terminal:
            display.bar.start()
        # Why a job waits is no event. If the server goes meanwhile, the stream waits for it.
        with suppress(Unreachable):
            while job["status"] == "queued":
                display.queued(wording.note(job))
                time.sleep(QUEUE_POLL_SECONDS)
                job = client.job(job)
        for event in client.events(job):
            if event["type"] == "end":
                return event
            display.show(event)
        raise AssertionError("the events always close with `end`")
    except ApiError as error:
        if error.code != "not_found":
            raise
        return {"type": "end", "id": 0, "status": "deleted", "result": None, "error": None}
    finally:
        if display.bar.live.is_started:
            display.bar.stop()


@contextmanager
def leaving_it_running(job_id: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"Job {job_id} goes on. `traindock cancel {job_id}` would stop it.")
        raise


def watch_to_the_end(client: Client, job: types.Job, *, json: bool = False) -> typer.Exit:
    """Watch, tell how the job ended, and give the exit that says so."""
    with leaving_it_running(job["id"]):
        end = watch(client, job)
    print_fields(wording.values(end["result"]), stderr=True)
    say(f"job {job['id']} {end['status']}", COLOURS.get(end["status"], ""))
    if error := end["error"]:
        for line in f"{error['code']}: {error['message']}".splitlines():
            say(line)
        say(f"`traindock logs {job['id']}` prints its log.", "dim")
    if json and end["status"] != "deleted":
        print_json(client.wait(job, check=False))
    return typer.Exit(status_of(end["status"]))
