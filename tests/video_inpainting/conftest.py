import shutil

import pytest

from tests.support.tasks import make_task, weights_file
from trainers.engine.context import Context
from trainers.engine.isolated import run_isolated
from trainers.video_inpainting.data import prepare_data
from trainers.video_inpainting.descriptor import FLOW_COMPLETION, VIDEO_INPAINTING
from trainers.video_inpainting.sample import write_sample

SHORT = {"steps": 2, "evaluate_every": 2}


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """test/scene000, and train/scene001 to scene004, of eight frames each."""
    folder = tmp_path_factory.mktemp("scenes")
    write_sample(folder, 40)
    return folder


@pytest.fixture
def own_scenes(scenes, tmp_path):
    return shutil.copytree(scenes, tmp_path / "scenes")


@pytest.fixture
def job(tmp_path):
    def run(dataset, config=None, trainer=VIDEO_INPAINTING, stop_at=None, **fields):
        task = make_task(trainer, dataset, tmp_path, SHORT | (config or {}), **fields)
        return run_isolated(task, stop_at)

    return run


@pytest.fixture(scope="session")
def first_stage(scenes, tmp_path_factory):
    """Of another width than the second stage."""
    config = SHORT | {"width_factor": 0.125}
    task = make_task(FLOW_COMPLETION, scenes, tmp_path_factory.mktemp("first"), config)
    return run_isolated(task)


@pytest.fixture(scope="session")
def second_stage(scenes, first_stage, tmp_path_factory):
    task = make_task(
        VIDEO_INPAINTING,
        scenes,
        tmp_path_factory.mktemp("second"),
        SHORT | {"flow_completion": "first"},
        references={"flow_completion": weights_file(first_stage)},
    )
    return run_isolated(task)


@pytest.fixture
def open_context(tmp_path):
    """A job's context in this process. Its notices gather in `context.sent`."""
    opened = []

    def open_one(dataset, config=None, **fields):
        task, sent = make_task(VIDEO_INPAINTING, dataset, tmp_path, config, **fields), []
        opened.append(Context(task, sent.append, lambda phase, step: False))
        opened[-1].sent = sent
        return opened[-1]

    yield open_one
    for context in opened:
        context.close()


@pytest.fixture
def prepare(open_context):
    def run(dataset, config=None, **fields):
        context = open_context(dataset, config, **fields)
        return prepare_data(context.config, context), "\n".join(context.report.lines())

    return run
