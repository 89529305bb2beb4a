import socket
from dataclasses import replace

import pytest
from torch.testing import assert_close

from tests.support.tasks import result_of, weights_of
from tests.support.toys import toy
from trainers.engine.checkpoints import TensorFile
from trainers.engine.contract import Broken, check_trainer
from trainers.engine.isolated import run_isolated
from trainers.protocol import STATE_FILE, WEIGHTS_FILE, Died, Group, Notice, Stopped
from trainers.registry import TRAINERS

NOISELESS = {
    "dropout": 0,
    "precision": "fp32",
    "batch_size": 14,
    "optimizer": {"name": "adamw", "lr": 0.01, "weight_decay": 0.5, "clip": 1},
}


def assert_same_run(ours, theirs):
    assert_close(weights_of(ours).tensors, weights_of(theirs).tensors)
    curves = [run.series("train/", "validation/") for run in (ours, theirs)]
    assert_close(*curves, rtol=1e-5, atol=1e-6)
    assert result_of(ours) == pytest.approx(result_of(theirs), rel=1e-5)


@pytest.mark.parametrize("name", TRAINERS)
def test_every_registered_trainer_keeps_its_promises_on_two_ranks(name, tmp_path):
    check_trainer(TRAINERS[name], tmp_path, {"accumulate": 1}, ranks=2)


@pytest.mark.parametrize(
    ("name", "changes"),
    [("Gan", {"ema": 0.9}), ("MemoryTable", {}), ("Diffusion", {"precision": "fp16"})],
)
def test_every_shape_of_trainer_does_too(name, changes, tmp_path):
    check_trainer(toy(name), tmp_path, changes, ranks=2)


def test_a_trainer_whose_ranks_drift_apart_fails(tmp_path):
    with pytest.raises(Broken, match="ranks' weights differ"):
        check_trainer(toy("DriftsApart"), tmp_path, ranks=2)


@pytest.mark.parametrize(
    ("name", "ranks", "accumulate"),
    [("Classifier", 2, 2), ("WholeBatch", 2, 1), ("WholeBatch", 3, 2)],
)
def test_several_devices_train_what_one_does(toy_task, name, ranks, accumulate):
    one, several = (toy_task(name, accumulate=accumulate, **NOISELESS) for _ in range(2))
    assert_same_run(run_isolated(several, ranks=ranks), run_isolated(one))


@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 3)])
def test_a_checkpoint_resumes_on_another_number_of_devices(toy_task, before, after):
    def task():
        return toy_task("WholeBatch", evaluate_every=12, **NOISELESS)

    paused = run_isolated(task(), ("training", 2), before)
    assert (paused.outcome, paused.checkpoint().step) == (Stopped(), 2)
    resumed = run_isolated(replace(task(), resume=paused.checkpoint().folder), ranks=after)
    assert f"ranks {before} -> {after}" in resumed.all(Notice)[0].message
    assert_same_run(resumed, run_isolated(task()))


def test_a_rank_that_cannot_reach_the_first_says_so_at_once(toy_task):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        group = Group(1, 2, *deaf.getsockname(), None, "lo", "secret")
        outcome = run_isolated(replace(toy_task(), group=group)).outcome
    assert isinstance(outcome, Died)
    assert f"rank 1 cannot reach 127.0.0.1:{group.port}" in outcome.message


def test_ranks_draw_noise_of_their_own(toy_task):
    state = run_isolated(toy_task("Noise"), ranks=2).checkpoint().folder
    first = TensorFile.read(state / WEIGHTS_FILE).tensors["gauge"]
    assert first != TensorFile.read(state / STATE_FILE).tensors["rank1.gauge"] != 0


def test_a_job_logs_what_it_uses_of_its_machine(train):
    series = train().series("system/")
    assert set(series) == {"system/cpu_percent", "system/ram_gb"}
    assert all(0.01 < gigabytes < 4 for _, gigabytes in series["system/ram_gb"])
