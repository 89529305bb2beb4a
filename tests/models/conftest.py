import json
import pkgutil
from functools import cache

import pytest

from tests.support.tasks import weights_file
from tests.text_to_motion.conftest import outputs_of, run_here
from trainers.engine.checkpoints import TensorFile
from trainers.registry import TRAINERS

SAMPLES = {"video_inpainting": 40, "flow_completion": 40}


def rows_of(file):
    return list(map(json.loads, file.read_text().splitlines()))


def altered(file, to, tensors=None, **config):
    """A copy of a checkpoint, with other tensors (None for none) or config values."""
    weights = TensorFile.read(file)
    kept = {k: v for k, v in (weights.tensors | (tensors or {})).items() if v is not None}
    TensorFile(kept, weights.about | {"config": weights.about["config"] | config}).write(to)
    return to


@pytest.fixture(scope="package")
def sample(tmp_path_factory):
    @cache
    def write(trainer):
        folder = tmp_path_factory.mktemp(trainer)
        pkgutil.resolve_name(TRAINERS[trainer].write_sample)(folder, SAMPLES.get(trainer, 80))
        return folder

    return write


@pytest.fixture(scope="package")
def train(sample, tmp_path_factory):
    """The weights of a few steps of `tiny`."""

    @cache
    def run(trainer, **config):
        config = {"steps": 2, "evaluate_every": "100%", "validation_share": 0} | config
        folder = tmp_path_factory.mktemp("trained")
        return weights_file(run_here(TRAINERS[trainer], sample(trainer), folder, config))

    return run


@pytest.fixture
def job(tmp_path):
    """The files of a job that uses some weights."""

    def run(kind, weights, dataset=None, **config):
        about = TensorFile.read(weights).about
        descriptor, config = TRAINERS[about["trainer"]], about["config"] | config
        return outputs_of(
            run_here(descriptor, dataset, tmp_path, config, kind=kind, weights=weights)
        )

    return run
