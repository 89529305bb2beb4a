import shutil

import pytest

from tests.support.tasks import make_task, weights_file
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.isolated import Transcript
from trainers.engine.run import run
from trainers.protocol import Failed, Notice
from trainers.text_to_motion.data import read_motions
from trainers.text_to_motion.descriptor import MOTION_EVALUATOR, TEXT_TO_MOTION
from trainers.text_to_motion.sample import write_sample

#: Two steps, and one short film.
BRIEF = {"steps": 2, "evaluate_every": 2, "prompts": [{"text": "a person runs.", "length": 2}]}


def run_here(descriptor, dataset, folder, config, stop_at=None, **fields):
    """In this process, which saves a second a job."""
    task, reports = make_task(descriptor, dataset, folder, config, **fields), []
    task.folder.mkdir()
    run(task, reports.append, lambda phase, step: phase == "training" and step == stop_at)
    return Transcript(reports)


def notices_of(transcript):
    return " | ".join(notice.message for notice in transcript.all(Notice))


def failure_of(transcript):
    assert isinstance(transcript.outcome, Failed), transcript.outcome
    return transcript.outcome.message


def outputs_of(transcript):
    assert not isinstance(transcript.outcome, Failed), transcript.outcome
    return {each.path: each.file for each in transcript.outcome.artifacts}


@pytest.fixture(scope="session")
def motions(tmp_path_factory):
    """128 clips to train on, and one of each of the 16 kinds to validate and to test on."""
    write_sample(folder := tmp_path_factory.mktemp("motions"), 160)
    return folder


@pytest.fixture
def own_motions(motions, tmp_path):
    return shutil.copytree(motions, tmp_path / "motions")


@pytest.fixture
def job(tmp_path):
    return lambda dataset, config=None, **fields: run_here(
        TEXT_TO_MOTION, dataset, tmp_path, BRIEF | (config or {}), **fields
    )


@pytest.fixture
def evaluator_job(tmp_path):
    return lambda dataset, config=None, **fields: run_here(
        MOTION_EVALUATOR, dataset, tmp_path, {"steps": 4} | (config or {}), **fields
    )


@pytest.fixture(scope="session")
def trained_evaluator(motions, tmp_path_factory):
    config = {"steps": 150, "movement_for": 30, "evaluate_every": 30, "optimizer": {"lr": 0.01}}
    return run_here(MOTION_EVALUATOR, motions, tmp_path_factory.mktemp("evaluator"), config)


@pytest.fixture
def judged(trained_evaluator):
    """A job's fields for scoring with that evaluator, once its config names one."""
    return {"references": {"evaluator": weights_file(trained_evaluator)}}


class Reading:
    """What a job knows of its clips. Nothing is held out unless asked for."""

    def __init__(self, dataset, config, folder, facts=None, kind="train", resumed=False):
        config, resume = {"validation_share": 0} | config, folder if resumed else None
        task = make_task(TEXT_TO_MOTION, dataset, folder, config, kind, resume=resume)
        task.folder.mkdir()
        self.transcript = Transcript([])
        with Context(task, self.transcript.reports.append, lambda *_: False) as context:
            context.weights = Weights({}, {"facts": facts}) if facts and not resumed else None
            context.resumed_facts = facts if resumed else None
            TEXT_TO_MOTION.check_dataset(kind, context.config, dataset)
            motions = read_motions(context.config, context)
        self.splits, self.facts = motions.splits, motions.facts
        self.fingerprint, self.report = motions.fingerprint, context.report
        self.ids = {split: [item.id for item in items] for split, items in self.splits.items()}
        self.skipped = {
            reason: entry.examples
            for source in self.report.sources
            for reason, entry in source.skipped.items()
        }


@pytest.fixture
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("read")
    return lambda dataset, *earlier, resumed=False, **config: Reading(
        dataset, config, folder, *earlier, resumed=resumed
    )
