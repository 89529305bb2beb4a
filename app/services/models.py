"""Models: checkpoints that were given a name, and uploaded weights."""

import logging
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

import trainers
from app.backend import Backend
from app.errors import Conflict, Invalid, Problem
from app.schemas.catalogue import ModelRequest
from app.services import named
from app.services.access import Caller
from app.services.archives import is_archive, unpack
from app.services.checkpoints import find_checkpoint, is_sound
from app.services.needs import find_source, refuse_if_held
from app.services.reliance import refuse_if_relied_on
from app.services.resolution import still_known
from app.services.status import get_job
from app.services.trainers import find_descriptor
from app.tables import FINAL, Job, Model, Need, Point, Series
from trainers.config import MAX_STEPS
from trainers.errors import JobError
from trainers.files import is_clutter, unwrap
from trainers.protocol import WEIGHTS_FILE
from trainers.published import recognise
from trainers.registry import TRAINERS
from trainers.strict import Line
from trainers.tensor_files import is_safetensors, is_torch_file, read_about

log = logging.getLogger(__name__)

CHECK_SECONDS = 120
#: Each check loads torch, so they take turns.
_CHECKING = threading.Lock()


class BadWeights(Problem):
    def __init__(self, detail: str) -> None:
        super().__init__(422, "bad_weights", detail)


class About(BaseModel):
    """What a checkpoint says of itself. An uploaded one may say anything."""

    trainer: Line
    config: dict[str, Any]
    step: int = Field(ge=0, le=MAX_STEPS)
    fingerprint: dict[Line, Line]
    versions: dict[Line, Line] | None = None


def name_checkpoint(backend: Backend, request: ModelRequest, owner: str) -> Model:
    """A copy, so that the model outlives its job."""
    named.refuse_taken_name(backend, Model, request.name)
    with backend.database.read() as session:
        source = find_source(session, request.weights, "weights")
        if source.job_id is None:
            raise Invalid({"weights": f"{source} has a name already; name a job's checkpoint"})
        job = get_job(session, source.job_id)
        checkpoint = find_checkpoint(session, job.id, str(source.step)) if source.step else None
        if checkpoint is None:
            fix = "wait for it, or name a step"
            raise Conflict("wrong_status", f"{source} is {job.status}; {fix}")
        scores = _scores(session, job, checkpoint.step)
    model = Model(name=request.name, source="job", owner=owner, job=job.id, dataset=job.dataset)
    model.scores = scores

    def fill(folder: Path) -> None:
        try:
            backend.storage.get(f"{checkpoint.key}/{WEIGHTS_FILE}", folder / WEIGHTS_FILE)
            sound = is_sound(checkpoint, folder / WEIGHTS_FILE)
        except FileNotFoundError:
            sound = False
        if not sound:
            raise Conflict(
                "checkpoint_damaged", f"step {checkpoint.step} is damaged or gone; choose another"
            )
        _describe(backend, model, folder)

    return named.store(backend, model, fill)


def _scores(session: Session, job: Job, step: int) -> dict[str, Any] | None:
    """Only the best checkpoint is tested; another may have been validated."""
    if (job.result or {}).get("best_step") == step:
        return job.result
    points = select(Series.name, Point.value).join(Point, Point.series_id == Series.id)
    validated = Series.job_id == job.id, Series.name.startswith("validation/"), Point.step == step
    return dict(session.execute(points.where(*validated)).tuples().all()) or None


def upload_model(backend: Backend, name: str, body: BinaryIO, owner: str) -> Model:
    model = Model(name=name, source="upload", owner=owner)

    def fill(folder: Path) -> None:
        # A torch file is a zip too, so the body is tried as weights first.
        body.seek(0)
        with open(file := folder / WEIGHTS_FILE, "wb") as out:
            shutil.copyfileobj(body, out)
        if is_torch_file(file):
            file.rename(file.with_suffix(".pth"))
        elif not is_safetensors(file):
            file.unlink()
            if not is_archive(body):
                raise BadWeights(
                    "the body is no whole safetensors or torch file, zip or tar; "
                    "send one raw: curl -T weights.safetensors URL"
                )
            unpack(body, folder, backend.settings)
        _describe(backend, model, folder)
        if model.trainer in TRAINERS:
            _refuse_misfit(folder / model.path)

    return named.store(backend, model, fill)


def _describe(backend: Backend, model: Model, folder: Path) -> None:
    path = unwrap(folder)
    entries = [entry for entry in path.iterdir() if not is_clutter(entry.name)]
    if len(entries) == 1:
        (path,) = entries
    files = [file for file in folder.rglob("*") if file.is_file()]
    if not any(is_safetensors(file) or is_torch_file(file) for file in files):
        raise BadWeights("the archive holds no safetensors or torch file")
    model.path = path.relative_to(folder).as_posix()
    if not model.path.isprintable():
        raise BadWeights(f"the name {model.path!a} is not UTF-8 text; rename it")
    model.size = sum(file.stat().st_size for file in files)
    model.imported = False
    try:
        _recognise(backend, model, path)
    except JobError as error:
        raise BadWeights(str(error)) from None
    except (ValueError, RecursionError, KeyError, TypeError) as error:
        raise BadWeights(f"the checkpoint's description is damaged: {error!a:.300}") from None


def _recognise(backend: Backend, model: Model, path: Path) -> None:
    """Weights of no trainer are kept too: a trunk or an encoder that a config will name."""
    if about := read_about(path):
        ours = About.model_validate(about)
        with backend.database.read() as session:
            known = find_descriptor(session, ours.trainer)
        if known is None:
            raise BadWeights(f"this server has no trainer {ours.trainer!r}")
        if model.source == "upload":
            # A plugin's settings may have changed since the weights were saved.
            ours.config = still_known(known, ours.config) if known.source else ours.config
            known.config.model_validate(ours.config)
        model.trainer, model.config = ours.trainer, ours.config
        model.step, model.fingerprint = ours.step, ours.fingerprint
        model.versions = ours.versions
    elif published := recognise(path, model.name):
        descriptor, model.config = published
        model.trainer, model.imported = descriptor.name, True


def _refuse_misfit(path: Path) -> None:
    """Only torch can tell a network's shapes, so another process does. If it cannot, a job will."""
    command = [sys.executable, "-m", "trainers.engine.loading", str(path.resolve())]
    try:
        with _CHECKING:
            misfit = subprocess.run(
                command,
                # Or a user's own `trainers` in the current folder would be imported.
                cwd=Path(trainers.__file__).parents[1],
                capture_output=True,
                text=True,
                timeout=CHECK_SECONDS,
                check=True,
            ).stdout.strip()
    except subprocess.SubprocessError as error:
        log.warning("an upload is kept unchecked: %s", error)
        return
    if misfit:
        raise BadWeights(misfit)


def packed(folder: Path, name: str) -> Iterator[bytes]:
    """A tar of the folder under that name. It is written at once, and is gone when dropped."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(folder, name)
    file.seek(0)

    def chunks() -> Iterator[bytes]:
        with file:
            yield from iter(partial(file.read, 2**20), b"")

    return chunks()


def check_deletion(caller: Caller, session: Session, model: Model) -> None:
    caller.require_own(model)
    refuse_if_held(session, "model", model.name)
    users = select(Job.id).join(Job.needs).where(Need.model == model.name)
    if user := session.scalar(users.where(Job.status.not_in(FINAL))):
        raise Conflict(
            "model_needed", f"job {user} needs the model {model.name!r}; cancel it first"
        )
    refuse_if_relied_on(session, model.name, "model_needed")
