from types import SimpleNamespace

import pytest

from tests.support.tasks import make_task
from trainers.engine.checkpoints import Weights
from trainers.engine.context import Context
from trainers.engine.isolated import run_isolated
from trainers.protocol import Notice
from trainers.reid.data import prepare_data
from trainers.reid.descriptor import REID
from trainers.reid.sample import write_sample

#: Two identities fill a batch, and none is held out.
SMALLEST = {"batch_size": 4, "images_per_identity": 2, "validation_share": 0}


@pytest.fixture(scope="session")
def people(tmp_path_factory):
    """20 training identities, and 10 for the test with 2 queries and 6 gallery images each."""
    folder = tmp_path_factory.mktemp("people")
    write_sample(folder, 240)
    return folder


@pytest.fixture
def job(tmp_path):
    def run(dataset, config=None, stop_at=None, **fields):
        config = {"steps": 2, "evaluate_every": "100%"} | (config or {})
        return run_isolated(make_task(REID, dataset, tmp_path, config, **fields), stop_at)

    return run


@pytest.fixture
def check():
    """The look that a dataset gets at submission."""

    def run(dataset, kind="train", **config):
        REID.check_dataset(kind, REID.config(steps=1, **SMALLEST | config), dataset)

    return run


@pytest.fixture
def prepare(tmp_path_factory):
    """What a job knows before its first step. `facts` are those of its weights."""
    folder = tmp_path_factory.mktemp("prepared")

    def run(dataset, facts=None, kind=None, resumed=None, **config):
        kind, reports = kind or ("evaluate" if facts else "train"), []
        task = make_task(REID, dataset, folder, SMALLEST | config, kind)
        with Context(task, reports.append, lambda *_: False) as context:
            REID.check_dataset(kind, context.config, dataset)
            context.weights = Weights({}, {"facts": facts}) if facts else None
            context.resumed_facts = resumed
            prepared = prepare_data(context.config, context)
        return SimpleNamespace(
            trials=prepared.data.trials,
            facts=prepared.facts,
            fingerprint=prepared.fingerprint,
            sizes=context.report.splits,
            skipped={why: s for each in context.report.sources for why, s in each.skipped.items()},
            notices=[report.message for report in reports if isinstance(report, Notice)],
        )

    return run
