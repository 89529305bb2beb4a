"""The GPU's fast paths against the plain ones."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from tests.support.tasks import result_of, weights_of
from trainers.engine.contract import run_with_pauses
from trainers.engine.isolated import run_isolated
from trainers.protocol import Notice

pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a CUDA GPU")

BASE = {"steps": 24, "accumulate": 2, "evaluate_every": 10, "schedule": {"name": "one_cycle"}}


def assert_same_run(ours, plain, tolerance=1e-4):
    assert not ours.all(Notice)
    assert_close(
        weights_of(ours).tensors, weights_of(plain).tensors, atol=tolerance, rtol=tolerance
    )
    wanted = plain.series("train/", "validation/")
    assert_close(ours.series("train/", "validation/"), wanted, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("trainer", "config"),
    [
        ("Gan", {}),
        ("Diffusion", {"optimizer": {"name": "adamw", "clip": 0.1, "weight_decay": 0.1}}),
        ("MemoryTable", {"optimizer": {"name": "sgd", "lr": 0.01, "nesterov": True}}),
        ("MixedSources", {"optimizer": {"name": "adadelta", "lr": 1}, "precision": "fp32"}),
        ("Classifier", {"precision": "fp16", "optimizer": {"clip": 1}}),
    ],
)
def test_a_paused_job_with_graphs_equals_an_unbroken_one_without(toy_task, trainer, config):
    plain = run_isolated(toy_task(trainer, "cuda", cuda_graphs=False, **BASE, **config))
    graphed = run_with_pauses(
        toy_task(trainer, "cuda", cuda_graphs=True, **BASE, **config), [("training", 11)]
    )
    assert_same_run(graphed, plain)


def test_compiled_networks_agree_with_plain_ones(train):
    config = BASE | {"dropout": 0, "precision": "fp32"}
    plain = train("Classifier", "cuda", cuda_graphs=False, **config)
    assert_same_run(
        train("Classifier", "cuda", compile=True, cuda_graphs=True, **config), plain, 2e-3
    )


def test_a_step_that_waits_for_the_gpu_runs_without_graphs(train):
    run = train("Classifier", "cuda", fault="sync", cuda_graphs=True)
    assert result_of(run)
    assert "toys.py" in run.all(Notice)[0].message


def test_running_out_of_gpu_memory_is_named(train):
    assert train("Classifier", "cuda", fault="memory").outcome.code == "out_of_memory"


def test_a_gpu_checkpoint_resumes_on_the_cpu(toy_task):
    paused = run_isolated(toy_task("Gan", "cuda"), ("training", 3))
    resumed = run_isolated(replace(toy_task("Gan"), resume=paused.checkpoint().folder))
    assert result_of(resumed)
    assert "device cuda -> cpu" in resumed.all(Notice)[0].message
