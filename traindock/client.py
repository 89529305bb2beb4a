"""The Python client. It speaks only the public HTTP API."""

import math
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self, Unpack, cast

from traindock import following
from traindock.connection import Connection, route
from traindock.downloads import Download, file_or_folder, inside
from traindock.errors import ApiError, JobFailed, TraindockError
from traindock.local import find_home
from traindock.types import (
    FINAL,
    Artifact,
    Caller,
    Checkpoint,
    Dataset,
    Event,
    Job,
    JobChanges,
    JobRequest,
    Kind,
    Model,
    OnProgress,
    Prediction,
    ResolvedJob,
    ResumeRequest,
    Role,
    Row,
    Status,
    Token,
    Trainer,
    Worker,
)
from traindock.uploads import ARCHIVE, Upload

#: A job, or its id.
JobLike = Job | str
PathLike = str | os.PathLike[str]

LONG_POLL_SECONDS = 30
RESUBMIT_SECONDS = 15
PAGE = 1000


def _id(job: JobLike) -> str:
    return job if isinstance(job, str) else job["id"]


def _listed(one_or_more: str | Sequence[str]) -> list[str]:
    return [one_or_more] if isinstance(one_or_more, str) else list(one_or_more)


def _number(value: float | None) -> float:
    return math.nan if value is None else value


class Client:
    """One traindock server.

    `url` defaults to TRAINDOCK_URL, then to the server that runs in `home`, then to
    localhost:8000. `token` defaults to TRAINDOCK_TOKEN, then, for that server alone, to its admin
    token. Waits, streams and downloads outlast a server that is away for `reconnect_seconds`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        home: PathLike | None = None,
        timeout_seconds: float = 60,
        reconnect_seconds: float = 600,
    ) -> None:
        self._connection = Connection(
            url, token, find_home(home), timeout_seconds, reconnect_seconds
        )
        self._call, self._pages = self._connection.call, self._connection.pages
        self.url = self._connection.url

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def request(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        """Any route's JSON answer, for those that have no method here."""
        return self._call(method, path, json=body, params=params)

    # Jobs

    def submit(self, *, idempotency_key: str | None = None, **request: Unpack[JobRequest]) -> Job:
        """Queue a job. If the answer is lost, it asks again; that never makes a second job."""
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        post = partial(self._call, "POST", "/jobs", json=request, headers=headers)
        return cast(Job, self._connection.patiently(post, RESUBMIT_SECONDS))

    def check(self, **request: Unpack[JobRequest]) -> ResolvedJob:
        """What `submit` would run, with every default filled in."""
        return cast(ResolvedJob, self.request("POST", "/jobs", request, dry_run=True))

    def job(self, job: JobLike) -> Job:
        """The job as it is now."""
        return cast(Job, self._call("GET", route("jobs", _id(job))))

    def jobs(
        self,
        *,
        status: Status | Sequence[Status] = (),
        kind: Kind | Sequence[Kind] = (),
        trainer: str | None = None,
        tag: str | Sequence[str] = (),
        owner: str | None = None,
        search: str | None = None,
        sort: str | None = None,
        limit: int | None = None,
    ) -> list[Job]:
        """Those with any of the statuses and kinds, and all of the tags; newest first."""
        found = self._pages(
            "/jobs",
            status=_listed(status),
            kind=_listed(kind),
            trainer=trainer,
            tag=_listed(tag),
            owner=owner,
            q=search,
            sort=sort,
            limit=min(limit or PAGE, PAGE),
        )
        return list(islice(found, limit))

    def wait(self, job: JobLike, *, timeout_seconds: float = math.inf, check: bool = True) -> Job:
        """The job once it has ended. With `check`, anything but success raises `JobFailed`."""
        ended = self._wait(job, lambda now: now["status"] in FINAL, timeout_seconds)
        if check and ended["status"] != "succeeded":
            raise JobFailed(ended)
        return ended

    def _wait(self, job: JobLike, done: Callable[[Job], bool], seconds: float = math.inf) -> Job:
        deadline = time.monotonic() + seconds

        def left() -> float:
            return max(0, deadline - time.monotonic())

        def read() -> Job:
            hold, path = min(left(), LONG_POLL_SECONDS), route("jobs", _id(job))
            return cast(Job, self._call("GET", path, params={"wait": hold}, wait_seconds=hold))

        while not done(now := self._connection.patiently(read, left())):
            if not left():
                raise TimeoutError(f"job {now['id']} is still {now['status']} after {seconds:g} s")
            time.sleep(min(left(), 0.5))  # For a paused job, the server does not hold its answer.
        return now

    def pause(self, job: JobLike, *, wait: bool = True) -> Job:
        """Stop training at a checkpoint. With `wait`, return once that is saved."""
        return self._stop(job, "pause", wait)

    def cancel(self, job: JobLike, *, wait: bool = True) -> Job:
        """End the job at a checkpoint. With `wait`, return once that is saved."""
        return self._stop(job, "cancel", wait)

    def _stop(self, job: JobLike, action: str, wait: bool) -> Job:
        asked: Job = self._call("POST", route("jobs", _id(job), action))
        return self.wait_until_stopped(asked) if wait and asked["stopping"] else asked

    def wait_until_stopped(self, job: JobLike) -> Job:
        """The job once any pause or cancel that was asked for has taken effect."""
        now = self.job(job)
        return self._wait(job, lambda now: not now["stopping"]) if now["stopping"] else now

    def resume(self, job: JobLike, **changes: Unpack[ResumeRequest]) -> Job:
        """Carry on a paused, failed or cancelled job, or a finished one with a greater length."""
        return cast(Job, self._call("POST", route("jobs", _id(job), "resume"), json=changes))

    def update(self, job: JobLike, **changes: Unpack[JobChanges]) -> Job:
        return cast(Job, self._call("PATCH", route("jobs", _id(job)), json=changes))

    def delete(self, job: JobLike) -> None:
        """Remove the job and its files."""
        self._call("DELETE", route("jobs", _id(job)))

    # Metrics, events and logs

    def metrics(
        self,
        job: JobLike,
        names: str | Sequence[str] = (),
        *,
        after_step: int | None = None,
        max_points: int = 0,
    ) -> list[Row]:
        """One row a step, as `pandas.DataFrame` takes them. A value that is not finite is NaN."""
        params = {"name": _listed(names), "after_step": after_step, "max_points": max_points}
        answer = self._call("GET", route("jobs", _id(job), "metrics"), params=params)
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
        return following.follow_events(self._connection, _id(job), after)

    def log(self, job: JobLike, *, tail: int | None = None) -> str:
        """What the job has printed, or its last lines."""
        path = route("jobs", _id(job), "logs")
        with self._connection.open("GET", path, params={"tail": tail}) as response:
            return response.read().decode()

    def follow_log(self, job: JobLike, *, tail: int | None = None) -> Iterator[str]:
        """The log in pieces as it grows, until the job ends."""
        so_far = self.log(job)
        lines = re.findall(r".*\n|.+", so_far)
        yield "".join(lines[0 if tail is None else max(0, len(lines) - tail) :])
        yield from following.follow_log(self._connection, _id(job), len(so_far))

    # Files

    def checkpoints(self, job: JobLike) -> list[Checkpoint]:
        return list(self._pages(route("jobs", _id(job), "checkpoints")))

    def artifacts(self, job: JobLike) -> list[Artifact]:
        return list(self._pages(route("jobs", _id(job), "artifacts")))

    def read_artifact(
        self, job: JobLike, path: str, *, start: int = 0, end: int | None = None
    ) -> bytes:
        """One file's bytes, or those from `start` up to `end`."""
        last = "" if end is None else end - 1
        headers = {"Range": f"bytes={start}-{last}"} if start or end is not None else {}
        path = route("jobs", _id(job), "artifacts", *path.split("/"))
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
        path = route("jobs", _id(job), "weights")
        return self._download(path, to, on_progress, checkpoint=checkpoint)

    def _download(
        self, path: str, to: PathLike, on_progress: OnProgress | None, **params: Any
    ) -> Path:
        tell = partial(on_progress or _ignore, "downloading")
        return Download(self._connection, path, file_or_folder(to), tell, **params).save()

    def download_artifacts(
        self,
        job: JobLike,
        to: PathLike,
        patterns: str | Sequence[str] = "*",
        *,
        on_progress: OnProgress | None = None,
    ) -> list[Path]:
        """Save the artifacts that match a path, a folder or a glob under `to`. Returns them."""
        folder, wanted = Path(to).expanduser(), _listed(patterns)
        chosen = {
            inside(folder, each["path"]): each
            for each in self.artifacts(job)
            if any(_matches(each["path"], pattern) for pattern in wanted)
        }
        before, total = 0, sum(each["size"] for each in chosen.values())

        def tell(done: int, _size: int) -> None:
            (on_progress or _ignore)("downloading", min(before + done, total), total)

        for file, each in chosen.items():
            path = route("jobs", _id(job), "artifacts", *each["path"].split("/"))
            Download(self._connection, path, lambda _: file, tell).save()  # noqa: B023
            before += each["size"]
        return list(chosen)

    def predict(
        self,
        weights: JobLike,
        *files: PathLike,
        prompt: str | None = None,
        config: Mapping[str, Any] | None = None,
        timeout_seconds: float = 600,
        on_progress: OnProgress | None = None,
    ) -> Prediction:
        """A model's answer, at once: for files and folders, or for a prompt and config values."""
        if bool(files) == (prompt is not None or bool(config)):
            raise TraindockError("give either files, or a prompt or config values")
        if files:
            is_archive = len(files) == 1 and ARCHIVE.search(os.fspath(files[0]))
            body = Upload(files, on_progress, always_pack=not is_archive).as_request()
        else:
            prompts = {} if prompt is None else {"prompts": [{"text": prompt}]}
            body = {"json": {**(config or {}), **prompts}}
        params = {"weights": _id(weights), "wait": timeout_seconds}
        answer: Prediction = self._call(
            "POST", "/predict", params=params, wait_seconds=timeout_seconds, **body
        )
        if answer["result"] is None:
            raise TimeoutError(f"job {answer['job']} goes on, but has no answer yet")
        return answer

    # Datasets and models

    def datasets(self) -> list[Dataset]:
        return list(self._pages("/datasets"))

    def dataset(self, name: str) -> Dataset:
        return cast(Dataset, self._call("GET", route("datasets", name)))

    def upload_dataset(
        self, path: PathLike, name: str | None = None, *, on_progress: OnProgress | None = None
    ) -> Dataset:
        """Upload a folder, a zip or a tar.

        Without `name` it is named by its content, and is not sent if the server has that already.
        """
        upload = Upload([path], on_progress)
        if name is not None:
            return cast(Dataset, self._upload("datasets", name, upload))
        self.me()  # Before a long reading, not after it.
        name = upload.name_by_content()
        try:
            return cast(Dataset, self._upload("datasets", name, upload))
        except ApiError as error:
            if error.code != "name_taken":
                raise
            return self.dataset(name)

    def _upload(self, collection: str, name: str, upload: Upload) -> Any:
        path = route(collection, name)
        try:
            self._call("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            # The answer comes once all is unpacked and stored, however long that takes.
            return self._call("PUT", path, wait_seconds=None, **upload.as_request())
        raise ApiError(409, "name_taken", f"the name {name!r} is taken; delete it or pick another")

    def register_dataset(self, name: str, path: str, *, follow_links: bool = False) -> Dataset:
        """Name a folder that the server and the workers can read. Only an admin can."""
        body = {"name": name, "path": path, "follow_links": follow_links}
        return cast(Dataset, self.request("POST", "/datasets", body))

    def sample_dataset(self, name: str, trainer: str) -> Dataset:
        """Have the server generate data that the trainer can learn from."""
        body = {"name": name, "sample": trainer}
        return cast(Dataset, self._call("POST", "/datasets", json=body, wait_seconds=None))

    def delete_dataset(self, name: str) -> None:
        self._call("DELETE", route("datasets", name), wait_seconds=None)

    def models(self) -> list[Model]:
        return list(self._pages("/models"))

    def model(self, name: str) -> Model:
        return cast(Model, self._call("GET", route("models", name)))

    def create_model(self, name: str, weights: JobLike) -> Model:
        """Name a job's best checkpoint, or `<id>@last` or `<id>@<step>`, and keep it for good."""
        body = {"name": name, "weights": _id(weights)}
        return cast(Model, self._call("POST", "/models", json=body, wait_seconds=None))

    def upload_model(
        self, path: PathLike, name: str, *, on_progress: OnProgress | None = None
    ) -> Model:
        """Upload a safetensors or torch file, a folder, or a zip or tar of one."""
        return cast(Model, self._upload("models", name, Upload([path], on_progress)))

    def download_model(
        self, name: str, to: PathLike = ".", *, on_progress: OnProgress | None = None
    ) -> Path:
        return self._download(route("models", name, "weights"), to, on_progress)

    def delete_model(self, name: str) -> None:
        self._call("DELETE", route("models", name))

    # The server

    def me(self) -> Caller:
        """Whose the token is, and what it may do."""
        return cast(Caller, self._call("GET", "/me"))

    def trainers(self) -> list[Trainer]:
        return list(self._pages("/trainers"))

    def workers(self) -> list[Worker]:
        return list(self._pages("/workers"))

    def drain_worker(self, name: str, *, preempt: bool = False) -> Worker:
        """It takes no more jobs. With `preempt`, those that it runs go back to the queue."""
        path = route("workers", name, "drain")
        return cast(Worker, self._call("POST", path, json={"preempt": preempt}))

    def resume_worker(self, name: str) -> Worker:
        return cast(Worker, self._call("POST", route("workers", name, "resume")))

    def tokens(self) -> list[Token]:
        return list(self._pages("/tokens"))

    def create_token(
        self,
        name: str,
        role: Role = "member",
        *,
        owner: str | None = None,
        max_priority: int | None = None,
        max_devices: int | None = None,
    ) -> Token:
        """The answer is the only place that holds the `token`."""
        limits = {"max_priority": max_priority, "max_devices": max_devices}
        body = {"name": name, "role": role, "owner": owner, **limits}
        return cast(Token, self._call("POST", "/tokens", json=body))

    def revoke_token(self, name: str) -> None:
        self._call("DELETE", route("tokens", name))


def _ignore(_doing: str, _done: int, _total: int) -> None:
    pass


def _matches(path: str, pattern: str) -> bool:
    return f"{path}/".startswith(f"{pattern.rstrip('/')}/") or fnmatchcase(path, pattern)
