"""DatasetTrainer and its loader processes, in the engine alone."""

import json
import operator
import os
from dataclasses import replace

import pytest
import torch

from tests.support.tasks import result_of, weights_file, weights_of
from trainers.engine.contract import run_with_pauses
from trainers.engine.folders import find_splits
from trainers.engine.isolated import run_isolated
from trainers.engine.loaders import Loaders
from trainers.errors import DataError
from trainers.protocol import Died, Notice


def test_a_resume_with_more_loaders_ends_with_the_same_weights(task_of):
    unbroken = run_isolated(task_of("adversarial", {"loader_workers": 0}))
    paused = run_with_pauses(task_of("adversarial", {"loader_workers": 3}), [("training", 3)])
    torch.testing.assert_close(
        weights_of(paused).tensors, weights_of(unbroken).tensors, rtol=0, atol=0
    )
    assert result_of(paused) == result_of(unbroken)
    assert result_of(paused)["validation/samples"] == 4


def test_a_sample_is_the_same_however_its_batch_is_cut(task_of):
    def drawn(config, ranks=1):
        transcript = run_isolated(task_of(config=config), ranks=ranks)
        return [value for _, value in transcript.series("train/")["train/drawn"]]

    whole = drawn({})
    assert len(set(whole)) == 6
    assert drawn({"accumulate": 2, "loader_workers": 2}, ranks=2) == pytest.approx(whole, abs=1e-6)


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        ("raise", "trainer_error", "'no such row' (samples.py line 42, reading sample "),
        ("loss", "trainer_error", "ValueError: no loss today (samples.py line "),
        ("segfault", "loader_died", "Segmentation fault"),
        ("stream", "trainer_error", "map-style"),
    ],
)
def test_a_failure_names_its_cause(task_of, fault, code, message):
    outcome = run_isolated(task_of(config={"fault": fault, "loader_workers": 2})).outcome
    assert outcome.code == code and message in outcome.message


def test_a_killed_loader_is_worth_a_retry(task_of):
    outcome = run_isolated(task_of(config={"fault": "kill"})).outcome
    assert isinstance(outcome, Died) and "loader_workers" in outcome.message


def test_other_data_is_noticed_in_a_resume_an_evaluation_and_a_warm_start(task_of, tmp_path):
    trained = run_isolated(task := task_of())
    weights = weights_file(trained)
    (task.dataset / "more.txt").touch()
    resumed = run_isolated(replace(task_of(), resume=weights.parent))
    assert resumed.outcome.code == "dataset_changed"
    scores = result_of(run_isolated(task_of(kind="evaluate", weights=weights)))
    assert scores["test/samples"] == 40

    (task.dataset / "classes.txt").write_text("ant cat dog")
    refused = run_isolated(task_of(kind="evaluate", weights=weights)).outcome
    assert "differ from the model's in ant" in refused.message
    warm = run_isolated(task_of(weights=weights))
    assert "head.weight, head.bias start anew" in warm.all(Notice)[0].message and result_of(warm)

    (inputs := tmp_path / "inputs").mkdir()
    (inputs / "good").write_text("1 2 3")
    (inputs / "bad").write_text("one")
    predicted = run_isolated(task_of(kind="predict", dataset=inputs, weights=weights)).outcome
    assert predicted.result == {"predictions": 1, "skipped": 1}
    row = json.loads(predicted.artifacts[0].file.read_text())
    assert row["file"] == "good" and len(row["logits"]) == 2


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        ("Train VALID test __MACOSX", {"train": "Train", "validation": "VALID", "test": "test"}),
        ("train val annotations", {"train": "train", "validation": "val"}),
        ("train .git", {"train": "train"}),
        ("bus car train", {"train": ""}),
        ("", {"train": ""}),
    ],
)
def test_splits_are_found_by_their_folders(tmp_path, folders, splits):
    for name in folders.split():
        (tmp_path / name).mkdir()
    assert find_splits(tmp_path) == {split: tmp_path / name for split, name in splits.items()}


def test_two_folders_for_one_split_are_refused(tmp_path):
    for name in "train", "val", "dev":
        (tmp_path / name).mkdir()
    with pytest.raises(DataError, match="both dev and val"):
        find_splits(tmp_path)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_loaders_return_any_value_whole():
    loaders = Loaders(lambda: (operator.call, "ready"), 1, pin=False)
    try:
        assert loaders.opened(lambda: None) == "ready"
        assert loaders.fetch(os.getpid) != os.getpid()
        value = {
            "odd": torch.tensor([True, False, True]),
            "turned": torch.arange(6, dtype=torch.bfloat16).view(2, 3).T,
            "more": [torch.tensor(1.5, dtype=torch.float64), torch.empty(0, 4)],
        }
        kept = loaders.fetch(dict, value)
        loaders.fetch(torch.zeros, 100)
        torch.testing.assert_close(kept, value, rtol=0, atol=0)
    finally:
        loaders.close()
