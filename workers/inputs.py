"""Fetching the checkpoints and models that an attempt starts from, and checking them."""

import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import TypeVar

from sqlalchemy.orm import Session

from app.backend import Backend
from app.schemas.events import NoticeEvent
from app.services.attempts import Lease, hold
from app.services.checkpoints import checkpoints_of, find_checkpoint, is_sound, rewind
from app.services.events import add_event
from app.services.logs import add_log
from app.tables import Checkpoint, Job, Json, Model, Need
from trainers.descriptor import Descriptor
from trainers.errors import JobError
from trainers.protocol import WEIGHTS_FILE
from workers.patience import persist
from workers.recorder import Recorder

T = TypeVar("T")


class Damaged(Exception):
    pass


@dataclass(frozen=True)
class Inputs:
    backend: Backend
    lease: Lease
    folder: Path
    give_up: threading.Event
    recorder: Recorder
    #: Keeps what is fetched in the cache until the attempt ends.
    stack: ExitStack

    def resume_point(self, meeting: Json | None) -> tuple[Path | None, Path | None]:
        """The newest sound checkpoint and its best weights.

        The job is put back to it, and its other nodes are called to the `meeting`.
        """
        checkpoints = self._checkpoints()
        damage: list[str] = []
        # A run that has lost its best weights is still worth more than none.
        for needs_best, checkpoint in product((True, False), checkpoints.values()):
            try:
                resume = self._fetch(checkpoint, checkpoint.checksums)
                best = self._best_of(checkpoint, checkpoints) if needs_best else None
            except Damaged as error:
                damage.append(str(error))
                continue
            if not needs_best:
                checkpoint.best_step, checkpoint.best_scores = None, {}
                damage.append("the best checkpoint is chosen anew")
            persist(partial(self._rewind, checkpoint, damage, meeting), self.give_up)
            return resume, best
        if damage:
            raise JobError(
                "checkpoint_damaged",
                f"no checkpoint is usable: {'; '.join(dict.fromkeys(damage))}. "
                "Restore the files and resume, or submit the job anew",
            )
        persist(partial(self._rewind, None, [], meeting), self.give_up)
        return None, None

    def leaders_point(self, step: int | None) -> tuple[Path | None, Path | None]:
        if not step:
            return None, None
        checkpoints = self._checkpoints()
        try:
            checkpoint = checkpoints[step]
            return self._fetch(checkpoint, checkpoint.checksums), self._best_of(
                checkpoint, checkpoints
            )
        except Damaged as error:
            raise JobError("checkpoint_damaged", f"on another node, {error}") from None

    def _best_of(self, checkpoint: Checkpoint, checkpoints: dict[int, Checkpoint]) -> Path | None:
        if checkpoint.best_step is None:
            return None
        if checkpoint.best_step not in checkpoints:
            raise Damaged(f"the best checkpoint before step {checkpoint.step} is gone")
        return self._fetch(checkpoints[checkpoint.best_step], [WEIGHTS_FILE]) / WEIGHTS_FILE

    def needed(self, job: Job, descriptor: Descriptor, *, resuming: bool) -> dict[str, Path]:
        """The weights that the job names, by field, but for those that its checkpoint holds."""
        with_state = bool(job.config.get("warm_optimizers")) and job.kind == "train"
        config = descriptor.config.model_construct(**job.config)
        lasting = {f"config.{key}" for key in config.references(job.kind, job.config)}
        return {
            need.field: self._model(need.model)
            if need.model
            else self._checkpoint(need, with_state=with_state and need.field == "weights")
            for need in job.needs
            if not resuming or need.field in lasting
        }

    def _model(self, name: str) -> Path:
        model = self._read(lambda session: session.get(Model, name))
        if model is None:
            raise JobError("weights_gone", f"the model {name!r} has been deleted")
        folder = self.recorder.with_storage(
            lambda: self.stack.enter_context(self.backend.storage.local_folder(model.key)),
            self.give_up,
        )
        return folder / model.path

    def _checkpoint(self, need: Need, *, with_state: bool) -> Path:
        job_id, step = str(need.source_id), str(need.source_step)
        checkpoint = self._read(lambda session: find_checkpoint(session, job_id, step))
        if checkpoint is None:
            raise JobError("weights_gone", f"job {job_id} no longer has step {step}")
        try:
            names = checkpoint.checksums if with_state else [WEIGHTS_FILE]
            return self._fetch(checkpoint, names) / WEIGHTS_FILE
        except Damaged as error:
            raise JobError("checkpoint_damaged", f"in job {job_id}, {error}") from None

    def _read(self, query: Callable[[Session], T]) -> T:
        def read() -> T:
            with self.backend.database.read() as session:
                return query(session)

        return persist(read, self.give_up)

    def _checkpoints(self) -> dict[int, Checkpoint]:
        found = self._read(lambda session: checkpoints_of(session, self.lease.job_id))
        return {each.step: each for each in found}

    def _fetch(self, checkpoint: Checkpoint, names: Iterable[str]) -> Path:
        folder = self.folder / f"{checkpoint.job_id}-{checkpoint.step}"
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            file, what = folder / name, f"{name} of step {checkpoint.step}"
            if not file.exists():
                try:
                    self.recorder.with_storage(
                        partial(self.backend.storage.get, f"{checkpoint.key}/{name}", file),
                        self.give_up,
                    )
                except FileNotFoundError:
                    file.unlink(missing_ok=True)
                    raise Damaged(f"{what} is missing") from None
            if not is_sound(checkpoint, file):
                raise Damaged(f"{what} is damaged")
        return folder

    def _rewind(
        self, checkpoint: Checkpoint | None, damage: list[str], meeting: Json | None
    ) -> None:
        with self.backend.database.write() as session:
            job, attempt = hold(session, self.lease)
            attempt.from_step = checkpoint.step if checkpoint else 0
            attempt.meeting = meeting
            add_log(session, job, f"{attempt}\n")
            if damage:
                message = (
                    f"{'; '.join(dict.fromkeys(damage))}; going back to step {attempt.from_step}"
                )
                add_event(session, job, NoticeEvent(message=message))
                add_log(session, job, f"{message}\n")
            rewind(session, job, checkpoint and session.merge(checkpoint))
