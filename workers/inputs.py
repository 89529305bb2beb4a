"""Fetching the checkpoints that an attempt starts from, and checking them."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from app.backend import Backend
from app.schemas.events import NoticeEvent
from app.services.attempts import Lease, hold
from app.services.checkpoints import checkpoints_of, find_checkpoint, is_sound, rewind
from app.services.events import add_event
from app.services.logs import add_log
from app.tables import Checkpoint, Job
from trainers.errors import JobError
from trainers.protocol import WEIGHTS_FILE
from workers.patience import persist
from workers.recorder import Recorder


class Damaged(Exception):
    pass


@dataclass(frozen=True)
class Inputs:
    backend: Backend
    lease: Lease
    folder: Path
    give_up: threading.Event
    recorder: Recorder

    def resume_point(self) -> tuple[Path | None, Path | None]:
        """The newest sound checkpoint and its best weights. The job is put back to it."""
        checkpoints = persist(self._read_checkpoints, self.give_up)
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
            persist(partial(self._rewind, checkpoint, damage), self.give_up)
            return resume, best
        if damage:
            raise JobError(
                "checkpoint_damaged",
                f"no checkpoint is usable: {'; '.join(dict.fromkeys(damage))}. "
                "Restore the files and resume, or submit the job anew",
            )
        persist(partial(self._rewind, None, []), self.give_up)
        return None, None

    def _best_of(self, checkpoint: Checkpoint, checkpoints: dict[int, Checkpoint]) -> Path | None:
        if checkpoint.best_step is None:
            return None
        if checkpoint.best_step not in checkpoints:
            raise Damaged(f"the best checkpoint before step {checkpoint.step} is gone")
        return self._fetch(checkpoints[checkpoint.best_step], [WEIGHTS_FILE]) / WEIGHTS_FILE

    def weights(self, job: Job) -> Path:
        def find() -> Checkpoint | None:
            with self.backend.database.read() as session:
                return find_checkpoint(session, str(job.source_id), str(job.source_step))

        checkpoint = persist(find, self.give_up)
        if checkpoint is None:
            raise JobError(
                "weights_gone", f"job {job.source_id} no longer has step {job.source_step}"
            )
        try:
            return self._fetch(checkpoint, [WEIGHTS_FILE]) / WEIGHTS_FILE
        except Damaged as error:
            raise JobError("checkpoint_damaged", f"in job {job.source_id}, {error}") from None

    def _read_checkpoints(self) -> dict[int, Checkpoint]:
        with self.backend.database.read() as session:
            return {each.step: each for each in checkpoints_of(session, self.lease.job_id)}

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

    def _rewind(self, checkpoint: Checkpoint | None, damage: list[str]) -> None:
        with self.backend.database.write() as session:
            job, attempt = hold(session, self.lease)
            attempt.from_step = checkpoint.step if checkpoint else 0
            add_log(
                session, job, f"attempt {attempt.number} on {attempt.worker}, {attempt.device}\n"
            )
            if damage:
                message = (
                    f"{'; '.join(dict.fromkeys(damage))}; going back to step {attempt.from_step}"
                )
                add_event(session, job, NoticeEvent(message=message))
                add_log(session, job, f"{message}\n")
            rewind(session, job, checkpoint and session.merge(checkpoint))
