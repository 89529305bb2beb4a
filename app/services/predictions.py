"""A prediction that someone waits for: one input becomes a job, and its outputs an answer."""

import json
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image, UnidentifiedImageError

from app.backend import Backend
from app.errors import Conflict, Invalid
from app.nesting import refuse_unwieldy_json
from app.schemas.jobs import JobRequest, JobView
from app.schemas.outputs import ArtifactView
from app.services import named
from app.services.access import Caller
from app.services.archives import Entry, is_archive, unpack, unpack_entries
from app.services.artifacts import get_artifact
from app.services.checkpoints import find_checkpoint
from app.services.needs import find_source
from app.services.status import get_job, wanted_checkpoint
from app.services.submission import submit
from app.services.trainers import get_descriptor
from app.tables import Dataset
from trainers.descriptor import Descriptor
from trainers.files import IMAGE_FORMATS

MAX_PROMPT_BYTES = 2**20
ANSWERS_SHOWN = 100


def choose_weights(backend: Backend, weights: str) -> tuple[str, Descriptor]:
    """A job that still trains is not waited for: it gives the checkpoint that it has."""
    with backend.database.read() as session:
        source = find_source(session, weights, "weights")
        if source.job_id and source.step is None:
            checkpoint = find_checkpoint(session, source.job_id, wanted_checkpoint(weights))
            if checkpoint is None:
                raise Conflict("wrong_status", f"{source} has no checkpoint yet")
            weights = f"{source.job_id}@{checkpoint.step}"
        descriptor = get_descriptor(session, source.trainer, "weights")
    if descriptor.predicts_from is None:
        raise Invalid({"weights": f"{descriptor.name} makes no predictions from an upload"})
    return weights, descriptor


def submit_prompt(backend: Backend, caller: Caller, weights: str, body: BinaryIO) -> JobView:
    body.seek(0)
    if len(content := body.read(MAX_PROMPT_BYTES + 1)) > MAX_PROMPT_BYTES:
        raise Invalid({"body": "a prompt can be at most 1 MiB"})
    refuse_unwieldy_json(content)
    try:
        text = content.decode("utf-8-sig").strip()
        config = json.loads(text) if text.startswith("{") else {"prompts": [{"text": text}]}
    except (ValueError, RecursionError) as error:
        raise Invalid({"body": f"expected a prompt, or config values as JSON: {error}"}) from None
    request = JobRequest(kind="predict", weights=weights, config=config)
    return submit(backend, request, caller, None, instant=True)


def submit_body(
    backend: Backend, caller: Caller, weights: str, descriptor: Descriptor, body: BinaryIO
) -> JobView:
    if descriptor.predicts_from == "prompt":
        return submit_prompt(backend, caller, weights, body)
    body.seek(0)
    if suffix := _image_suffix(body):
        return submit_files(backend, caller, weights, [(f"input.{suffix}", body)])
    if not is_archive(body):
        ways = "curl --data-binary @file URL, or several with -F file=@one -F file=@other"
        raise Invalid({"body": f"this is no image, zip or tar; send one with {ways}"})
    return _submit_folder(backend, caller, weights, lambda to: unpack(body, to, backend.settings))


def _image_suffix(body: BinaryIO) -> str | None:
    try:
        return str(Image.open(body, formats=IMAGE_FORMATS).format).lower().replace("mpo", "jpeg")
    except UnidentifiedImageError:
        return None
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise Invalid({"body": f"cannot read the image: {error}"}) from None


def submit_files(
    backend: Backend, caller: Caller, weights: str, files: Sequence[tuple[str, BinaryIO]]
) -> JobView:
    def rewound(file: BinaryIO) -> BinaryIO:
        file.seek(0)
        return file

    entries = [Entry(name, 0, False, partial(rewound, file)) for name, file in files]
    fill = partial(unpack_entries, entries, settings=backend.settings)
    return _submit_folder(backend, caller, weights, fill)


def _submit_folder(
    backend: Backend, caller: Caller, weights: str, fill: Callable[[Path], None]
) -> JobView:
    name = f"input-{secrets.token_hex(6)}"
    named.store(backend, Dataset(name=name, source="input", owner=caller.owner), fill)
    try:
        request = JobRequest(kind="predict", weights=weights, dataset=name)
        return submit(backend, request, caller, None, instant=True)
    except Exception:
        named.remove(backend, Dataset, name, lambda *_: None)
        raise


def read_answers(backend: Backend, job_id: str, outputs: list[ArtifactView]) -> list[Any]:
    """The first rows of the job's last list by name, such as matches and not embeddings."""
    path = next((each.path for each in outputs[::-1] if each.path.endswith(".jsonl")), None)
    if path is None:
        return []
    with backend.database.read() as session:
        artifact = get_artifact(session, get_job(session, job_id), path)
    with open(backend.storage.local_file(artifact.key, artifact.size), "rb") as lines:
        return list(map(json.loads, islice(lines, ANSWERS_SHOWN)))
