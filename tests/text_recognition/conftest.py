import numpy as np
import pytest

from tests.support.tasks import make_task
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.isolated import run_isolated
from trainers.protocol import Notice
from trainers.registry import TRAINERS
from trainers.text_recognition.data import prepare_data

TEXT = TRAINERS["text_recognition"]


@pytest.fixture
def job(tmp_path):
    def run(dataset, config=None, stop_at=None, **fields):
        config = {"steps": 2, "evaluate_every": 2} | (config or {})
        return run_isolated(make_task(TEXT, dataset, tmp_path, config, **fields), stop_at)

    return run


class Preparation:
    """What a training job knows before its first step. Nothing is held out unless asked for."""

    def __init__(self, dataset, config, folder, kind, after):
        task = make_task(TEXT, dataset, folder, {"validation_share": 0} | config, kind)
        config, reports = TEXT.config.model_validate(task.config), []
        TEXT.check_dataset(kind, config, dataset)
        self.context = Context(task, reports.append, lambda *_: False)
        self.context.weights = after and Weights({}, after.about)
        with self.context:
            prepared = prepare_data(config, self.context)
            self.crops = {
                split: crops.read(np.arange(len(crops)))
                for split, crops in prepared.data.splits.items()
            }
        self.facts, self.fingerprint = prepared.facts, prepared.fingerprint
        self.about = {"facts": self.facts, "fingerprint": self.fingerprint, "config": task.config}
        self.labels = {split: labels for split, (_, labels, _) in self.crops.items()}
        self.pixels = {split: pixels for split, (pixels, _, _) in self.crops.items()}
        self.report = self.context.report
        self.skipped = {
            reason: entry for each in self.report.sources for reason, entry in each.skipped.items()
        }
        self.notices = [report.message for report in reports if isinstance(report, Notice)]


@pytest.fixture
def prepare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")

    def run(dataset, kind="train", after=None, **config):
        """`after` is the preparation of the job that made this one's weights."""
        return Preparation(dataset, config, folder, kind, after)

    return run
