"""A job's metrics, events, log and files."""

import math
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from traindock.client.base import Base, JobLike, PathLike, id_of, ignore, listed
from traindock.connection import route
from traindock.downloads import Download, inside
from traindock.following import follow
from traindock.types import Artifact, Checkpoint, Event, OnProgress, Row


class Outputs(Base):
    def metrics(
        self,
        job: JobLike,
        names: str | Sequence[str] = (),
        *,
        after_step: int | None = None,
        max_points: int = 0,
    ) -> list[Row]:
        """One row a step, as `pandas.DataFrame` takes them. A value that is not finite is NaN."""
        params = {"name": listed(names), "after_step": after_step, "max_points": max_points}
        answer = self._call("GET", route("jobs", id_of(job), "metrics"), params=params)
        rows: dict[int, Row] = {}
        for name, series in answer["series"].items():
            points = zip(series["steps"], series["times"], series["values"], strict=True)
            for step, at, value in points:
                row = rows.setdefault(step, {"step": step, "time": at})
                row["time"], row[name] = min(row["time"], at), _number(value)
        return [rows[step] for step in sorted(rows)]

    def follow_metrics(self, job: JobLike) -> Iterator[Row]:
        """Rows from the job's start until its end, as they are logged.

        A step can have several rows, such as training's and validation's. After a crash the steps
        since the last checkpoint come again.
        """
        for event in self.events(job):
            if event["type"] == "metrics":
                values = {name: _number(value) for name, value in event["values"].items()}
                yield {"step": event["step"], "time": event["time"]} | values

    def events(self, job: JobLike, *, after: int = 0) -> Iterator[Event]:
        """Each of the job's events once, up to and with `end`."""
        return follow(self._connection, route("jobs", id_of(job), "events"), after)

    def log(self, job: JobLike, *, tail: int | None = None) -> str:
        """What the job has printed, or its last lines."""
        path = route("jobs", id_of(job), "logs")
        with self._connection.open("GET", path, params={"tail": tail}) as response:
            return response.read().decode()

    def follow_log(self, job: JobLike, *, tail: int | None = None) -> Iterator[str]:
        """The log in pieces as it grows, until the job ends."""
        path = route("jobs", id_of(job), "logs")
        events = follow(self._connection, path, None, format="events", tail=tail)
        return (event["text"] for event in events if event.get("text"))

    def checkpoints(self, job: JobLike) -> list[Checkpoint]:
        return list(self._pages(route("jobs", id_of(job), "checkpoints")))

    def artifacts(self, job: JobLike) -> list[Artifact]:
        return list(self._pages(route("jobs", id_of(job), "artifacts")))

    def read_artifact(
        self, job: JobLike, path: str, *, start: int = 0, end: int | None = None
    ) -> bytes:
        """One file's bytes, or those from `start` up to `end`."""
        last = "" if end is None else end - 1
        headers = {"Range": f"bytes={start}-{last}"} if start or end is not None else {}
        path = route("jobs", id_of(job), "artifacts", *path.split("/"))
        with self._connection.open("GET", path, headers=headers) as response:
            content = response.read()
        return content if response.status_code == 206 else content[start:end]

    def download_weights(
        self,
        job: JobLike,
        to: PathLike = ".",
        *,
        checkpoint: Literal["best", "last"] | int = "best",
        on_progress: OnProgress | None = None,
    ) -> Path:
        """Save the model as safetensors, in the file or folder `to`. Returns the file."""
        path = route("jobs", id_of(job), "weights")
        return self._download(path, to, on_progress, checkpoint=checkpoint)

    def download_artifacts(
        self,
        job: JobLike,
        to: PathLike,
        patterns: str | Sequence[str] = "*",
        *,
        on_progress: OnProgress | None = None,
    ) -> list[Path]:
        """Save the artifacts that match a path, a folder or a glob under `to`. Returns them."""
        folder, wanted = Path(to).expanduser(), listed(patterns)
        chosen = {
            inside(folder, each["path"]): each
            for each in self.artifacts(job)
            if any(_matches(each["path"], pattern) for pattern in wanted)
        }
        before, total = 0, sum(each["size"] for each in chosen.values())

        def tell(done: int, _size: int) -> None:
            (on_progress or ignore)("downloading", min(before + done, total), total)

        for file, each in chosen.items():
            path = route("jobs", id_of(job), "artifacts", *each["path"].split("/"))
            Download(self._connection, path, lambda _: file, tell).save()  # noqa: B023
            before += each["size"]
        return list(chosen)


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def _matches(path: str, pattern: str) -> bool:
    return f"{path}/".startswith(f"{pattern.rstrip('/')}/") or fnmatchcase(path, pattern)
