"""Writing an attempt's reports: files to the storage first, then rows in one fenced transaction."""

import re
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from sqlalchemy.orm import Session

from app import tables
from app.backend import Backend
from app.database import now
from app.schemas.common import finite
from app.schemas.events import NoticeEvent, ProgressEvent
from app.schemas.jobs import Failure
from app.services.artifacts import add_artifact
from app.services.attempts import Lease, end_attempt, hold
from app.services.checkpoints import add_checkpoint
from app.services.events import add_event, set_progress
from app.services.logs import add_output
from app.services.metrics import MAX_SERIES, add_metrics
from app.services.results import set_result
from app.services.tidying import job_folder
from app.storage import StorageUnavailable
from trainers.errors import JobError
from trainers.protocol import (
    BOARD_FILE,
    Artifact,
    Died,
    Failed,
    Finished,
    Metrics,
    Notice,
    Outcome,
    Progress,
    Saved,
    Stopped,
)
from workers.listener import Item
from workers.patience import persist

T = TypeVar("T")

BOARD_SECONDS = 5
#: Or this many times as long as storing it took: S3 cannot append, and is sent the whole file.
BOARD_REST_FACTOR = 20
#: With its folder, within the 1,024 of an S3 key; PostgreSQL indexes some 2,700.
MAX_NAME_BYTES = 800
CONTROL = re.compile(r"[\0-\x1f\x7f]")

#: An item whose files are in the storage.
Stored = Item | tables.Artifact | tables.Checkpoint


class Recorder:
    def __init__(
        self,
        backend: Backend,
        lease: Lease,
        folder: Path,
        abandoned: threading.Event,
        *,
        leads: bool = True,
    ) -> None:
        self._backend, self._lease, self._folder, self._abandoned = (
            backend,
            lease,
            folder,
            abandoned,
        )
        self._prefix = f"{job_folder(lease.job_id)}/attempt-{lease.attempt}"
        #: The other nodes add only to the log, or end the attempt; neither can do harm twice.
        self._leads = leads
        self._batches = 0
        self._board_size, self._board_due_at = 0, 0.0

    def record(self, items: Sequence[Item]) -> bool:
        """Returns whether the job has been asked to stop."""
        stored = self._store_board(urgent=any(isinstance(i, Saved | Outcome) for i in items))
        stored += [each for item in items for each in self._store(item)]
        if not stored:
            return False
        stopping = self._commit(stored)
        for item in items:
            if isinstance(item, Saved):
                shutil.rmtree(item.folder)
            elif isinstance(item, Artifact):
                item.file.unlink()
        return stopping

    def record_failure(self, log: str, failure: Failed) -> None:
        """For when the worker's own part failed. Needs no storage."""
        self._commit([log, failure], on_full_disk=True)

    def with_storage(self, action: Callable[[], T], give_up: threading.Event) -> T:
        """Wait for the storage if need be, and tell the job's readers why nothing happens."""

        def tell(cause: str) -> None:
            self._commit([printable(f"waiting: {cause}\n"), Notice(f"waiting: {cause}")])

        return persist(action, give_up, on_wait=tell)

    def _put(self, file: Path, key: str) -> int:
        self.with_storage(partial(self._backend.storage.put, file, key), self._abandoned)
        return file.stat().st_size

    def _store_artifact(self, item: Artifact) -> tables.Artifact:
        path = _storable(item.path)
        key, job_id = f"{self._prefix}/artifacts/{path}", self._lease.job_id
        size = self._put(item.file, key)
        return tables.Artifact(job_id=job_id, path=path, key=key, size=size, step=item.step)

    def _store(self, item: Item) -> list[Stored]:
        if isinstance(item, Artifact):
            return [self._store_artifact(item)]
        if isinstance(item, Metrics):
            return [_with_storable_names(item)]
        if isinstance(item, Saved):
            key = f"{self._prefix}/checkpoints/{item.step}"
            size = sum(self._put(item.folder / name, f"{key}/{name}") for name in item.checksums)
            fields = asdict(item) | {"best_scores": finite(item.best_scores)}
            del fields["folder"]
            return [tables.Checkpoint(job_id=self._lease.job_id, key=key, size=size, **fields)]
        if isinstance(item, Finished):
            outputs = list(map(self._store_artifact, item.artifacts))
            outputs += [self._extend_board(item.board)] if item.board else []
            for output in outputs:
                output.final = True
            return [*outputs, item]
        return [item]

    def _store_board(self, *, urgent: bool) -> list[Stored]:
        """Before any checkpoint, so that a resume never leaves a gap in the curves."""
        file = self._folder / BOARD_FILE
        due = urgent or time.monotonic() > self._board_due_at
        if not (due and file.exists() and file.stat().st_size > self._board_size):
            return []
        began = time.monotonic()
        artifact = self._extend_board(file)
        rest = max(BOARD_SECONDS, BOARD_REST_FACTOR * (time.monotonic() - began))
        self._board_size, self._board_due_at = artifact.size, time.monotonic() + rest
        return [artifact]

    def _extend_board(self, file: Path) -> tables.Artifact:
        # All attempts share the folder; TensorBoard reads their files in the order of the names.
        name = file.name.replace(BOARD_FILE, f"{BOARD_FILE}.{self._lease.attempt:06d}")
        path, job_id = f"tensorboard/{name}", self._lease.job_id
        key = f"{job_folder(job_id)}/{path}"
        size = self.with_storage(partial(self._backend.storage.extend, file, key), self._abandoned)
        return tables.Artifact(job_id=job_id, path=path, key=key, size=size)

    def _commit(self, stored: list[Stored], *, on_full_disk: bool = False) -> bool:
        def commit() -> tuple[bool, list[str]]:
            with self._backend.database.write() as session:
                job, attempt = hold(session, self._lease)
                if self._leads and attempt.batches > self._batches:
                    return bool(job.stopping), []
                attempt.batches += self._leads
                needless = _apply(session, job, attempt, stored)
                return bool(job.stopping), needless

        stopping, needless = persist(commit, self._abandoned, on_full_disk=on_full_disk)
        self._batches += 1
        with suppress(StorageUnavailable):  # The attempt's end brings a chore for what is left.
            for key in needless:
                self._backend.storage.delete(key)
        return stopping


def _apply(
    session: Session, job: tables.Job, attempt: tables.Attempt, stored: list[Stored]
) -> list[str]:
    add_output(session, job, "".join(item for item in stored if isinstance(item, str)))
    progress = next((item for item in reversed(stored) if isinstance(item, Progress)), None)
    if progress:
        # Until it has loaded its checkpoint, a new attempt does not know where the job stands.
        known = (
            asdict(progress)
            if progress.total_steps
            else job.progress | {"phase": progress.phase, "phase_done": progress.phase_done}
        )
        set_progress(session, job, ProgressEvent(**known))
    needless = []
    reports = (item for item in stored if not isinstance(item, str | Progress))
    for are_metrics, group in groupby(reports, lambda item: isinstance(item, Metrics)):
        if are_metrics:
            add_metrics(session, job, [item for item in group if isinstance(item, Metrics)])
            continue
        for item in group:
            match item:
                case tables.Artifact():
                    add_artifact(session, job, item)
                case tables.Checkpoint():
                    item.created_at = now(session)
                    needless += add_checkpoint(session, job, item)
                case Notice():
                    add_event(session, job, NoticeEvent(message=printable(item.message)))
                case Finished():
                    if item.metrics:
                        add_metrics(session, job, [_with_storable_names(item.metrics)], final=True)
                    set_result(session, job, finite(item.result))
                    end_attempt(session, job, attempt, "finished")
                case Failed():
                    failure = Failure(code=item.code, message=printable(item.message))
                    end_attempt(session, job, attempt, "failed", failure)
                case Died():
                    failure = Failure(
                        code="stalled" if item.stalled else "killed", message=item.message
                    )
                    end_attempt(
                        session, job, attempt, "stalled" if item.stalled else "killed", failure
                    )
                case Stopped():
                    end_attempt(session, job, attempt, "stopped")
    return needless


def _with_storable_names(metrics: Metrics) -> Metrics:
    values = {_storable(name): value for name, value in metrics.values.items()}
    return Metrics(metrics.step, metrics.time, values)


@lru_cache(MAX_SERIES)
def _storable(name: str) -> str:
    """A file's or a series'. The refusal of a long one would pass for an endless outage."""
    name = printable(CONTROL.sub(lambda found: ascii(found[0])[1:-1], name))
    if len(name.encode()) > MAX_NAME_BYTES:
        raise JobError(
            "name_too_long", f"the output {name[:100]}… has a name of over {MAX_NAME_BYTES} bytes"
        )
    return name


def printable(message: str) -> str:
    """Messages quote file names, which may hold what neither JSON nor PostgreSQL can."""
    return message.replace("\0", "\\0").encode(errors="backslashreplace").decode()
