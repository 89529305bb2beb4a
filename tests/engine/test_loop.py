from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from tests.support.tasks import result_of, weights_file, weights_of
from trainers.engine.checkpoints import TensorFile
from trainers.engine.contract import run_with_pauses
from trainers.engine.isolated import run_isolated
from trainers.engine.run import run as run_here
from trainers.protocol import BOARD_FILE, STATE_FILE, Artifact, Failed, Notice, Saved


def values(transcript, name):
    return [value for _, value in transcript.series(name)[name]]


def test_epochs_and_intervals_become_steps(train):
    run = train(epochs=2, log_every="0.5 epochs", evaluate_every="1 epoch", checkpoint_every="35%")
    assert [step for step, _ in run.series("train/loss")["train/loss"]] == [5, 10, 15, 20]
    assert [step for step, _ in run.series("validation/")["validation/loss"]] == [10, 20]
    assert [saved.step for saved in run.all(Saved) if saved.periodic] == [7, 14]
    assert run.checkpoint().step == 20
    assert set(run.series("speed/", "train/lr")) == {
        "train/lr",
        "speed/samples_per_second",
        "speed/step_seconds",
        "speed/data_wait_seconds",
    }


def test_a_logged_value_is_the_mean_of_its_window(train):
    each = values(train(steps=7, log_every=1), "train/loss")
    means = values(train(steps=7, log_every=3), "train/loss")
    assert means == pytest.approx([sum(each[:3]) / 3, sum(each[3:6]) / 3, each[6]])


def test_accumulating_in_uneven_parts_equals_the_whole_batch(train):
    plain = {"dropout": 0, "precision": "fp32", "optimizer": {"name": "sgd", "lr": 0.1, "clip": 1}}
    whole, parts = train(**plain), train(accumulate=5, **plain)
    assert_close(weights_of(parts).tensors, weights_of(whole).tensors)
    assert values(parts, "train/loss") == pytest.approx(values(whole, "train/loss"), rel=1e-5)


def test_validation_and_previews_change_no_training_state(train):
    often, never = train("Diffusion", evaluate_every=1), train("Diffusion", evaluate_every=99)
    assert_close(weights_of(often).tensors, weights_of(never).tensors, rtol=0, atol=0)
    assert not any(name.startswith("encoder") for name in weights_of(never).tensors)


def test_the_seed_decides_the_run(train):
    assert values(train(seed=1), "train/loss") != values(train(seed=2), "train/loss")


def test_clipping_bounds_the_update(train):
    sgd = {"name": "sgd", "lr": 1, "momentum": 0, "clip": 0.01}
    run = train(steps=2, checkpoint_every=1, optimizer=sgd)
    before, after = weights_of(run, 1).tensors, weights_of(run, 2).tensors
    moved = torch.cat([(after[k] - before[k]).flatten() for k in before if "network" in k])
    assert moved.norm() == pytest.approx(0.01, rel=1e-3)


def test_sgd_survives_an_fp16_overflow_in_its_first_step(train):
    sgd = {"optimizer": {"name": "sgd", "lr": 1e-6}, "steps": 30, "batch_size": 1}
    skipping, plain = train(precision="fp16", **sgd), train(precision="fp32", **sgd)
    state = TensorFile.read(skipping.checkpoint().folder / STATE_FILE).about["stepper"]
    assert state["loss_scale"]["scale"] < 2**16
    assert_close(weights_of(skipping).tensors, weights_of(plain).tensors, atol=1e-3, rtol=0)


def test_each_optimizer_moves_only_its_own_parameters(train):
    run = train("Gan", steps=2, checkpoint_every=1)
    before, after = weights_of(run, 1).tensors, weights_of(run, 2).tensors
    moved = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"generator", "critic"}
    assert set(run.series("train/lr")) == {"train/lr_generator", "train/lr_critic"}


@pytest.mark.parametrize("stops", [[], [("training", 3), ("validating", 5), ("testing", 5)]])
def test_early_stopping_ends_by_testing_the_best_checkpoint(toy_task, stops):
    task = toy_task(evaluate_every=1, patience=3, script=[5, 2, 3, 2, 4, 1, 1, 1, 1, 1, 1, 1])
    run = run_with_pauses(task, stops)
    assert values(run, "validation/loss") == [5, 2, 3, 2, 4]
    assert result_of(run) == {"validation/loss": 2, "best_step": 2, "test/loss": 2}
    assert run.checkpoint().step == 5
    assert "stopped early at step 5" in run.all(Notice)[-1].message


def test_a_warm_start_takes_the_weights_and_counts_from_zero(toy_task, train):
    first = train(steps=60, optimizer={"lr": 0.02})
    warm = run_isolated(replace(toy_task(), weights=weights_file(first)))
    assert warm.series("train/loss")["train/loss"][0][0] == 3
    assert values(warm, "train/loss")[0] < values(first, "train/loss")[0] / 3


def test_weights_of_another_network_are_refused(toy_task, train):
    outcome = run_isolated(replace(toy_task(), weights=weights_file(train("Gan")))).outcome
    assert outcome.code == "weights_mismatch"
    assert "critic" in outcome.message


def test_timed_checkpoints_are_not_periodic(train):
    run = train(checkpoint_seconds=1e-6, checkpoint_every=6)
    assert [saved.step for saved in run.all(Saved)] == list(range(1, 13))
    assert [saved.step for saved in run.all(Saved) if saved.periodic] == [6, 12]


def test_previews_become_artifacts(train):
    paths = [artifact.path for artifact in train(preview_every=12).all(Artifact)]
    assert paths == ["previews/square/000000012.png", "previews/words/000000012.txt"]


def test_a_resume_says_when_its_arithmetic_changes(toy_task):
    paused = run_isolated(replace(toy_task(), threads=2), ("training", 2))
    resumed = run_isolated(replace(toy_task(), resume=paused.checkpoint().folder))
    assert "threads 2 -> 1" in resumed.all(Notice)[0].message


def test_a_resume_keeps_its_thread_count_on_a_larger_machine(toy_task):
    paused = run_isolated(toy_task(), ("training", 2))
    resumed = run_isolated(replace(toy_task(), threads=4, resume=paused.checkpoint().folder))
    assert result_of(resumed)
    assert not resumed.all(Notice)


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        ("raise", "trainer_error", "KeyError: 'no such thing'"),
        ("memory", "out_of_memory", "config.accumulate 2"),
        ("nan_loss", "diverged", "train/loss is not finite at step 8"),
        ("nan_buffer", "diverged", "gauge is not finite at step 8"),
    ],
)
def test_a_failure_is_reported_and_spoils_no_checkpoint(train, fault, code, message):
    run = train(fault=fault, checkpoint_every=1, log_every=100)
    assert isinstance(run.outcome, Failed)
    assert run.outcome.code == code
    assert message in run.outcome.message
    assert run.checkpoint().step == 7
    assert all(tensor.isfinite().all() for tensor in weights_of(run).tensors.values())
    assert not run.checkpoint().folder.with_name("8").exists()


def test_a_full_disk_is_named(toy_task):
    task = toy_task()
    task.folder.mkdir()
    if not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    (task.folder / BOARD_FILE).symlink_to("/dev/full")
    reports = []
    run_here(task, reports.append, lambda *_: False)
    assert reports[-1].code == "disk_full"
