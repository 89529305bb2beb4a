"""Tasks for the engine alone."""

import tempfile
from pathlib import Path

from trainers.cache import Cache
from trainers.config import overlay
from trainers.engine.checkpoints import TensorFile
from trainers.protocol import WEIGHTS_FILE, Finished, Task


def make_task(descriptor, dataset, folder, config=None, kind="train", preset="tiny", **fields):
    values = descriptor.config.model_validate(overlay(descriptor.presets[preset], config or {}))
    attempt = Path(tempfile.mkdtemp(dir=folder)) / "attempt"
    return Task(
        kind,
        descriptor,
        values.model_dump(mode="json"),
        dataset,
        attempt,
        Cache(folder / "cache"),
        **fields,
    )


def result_of(transcript):
    assert isinstance(transcript.outcome, Finished), transcript.outcome
    return transcript.outcome.result


def weights_file(transcript, step=None):
    return transcript.checkpoint(step).folder / WEIGHTS_FILE


def weights_of(transcript, step=None):
    return TensorFile.read(weights_file(transcript, step))
