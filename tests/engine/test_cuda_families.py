"""Every trainer's fast paths on a GPU against the plain one, across a pause."""

import pkgutil

import pytest
import torch
from torch.testing import assert_close

from tests.support.tasks import make_task, result_of
from trainers.engine.contract import run_with_pauses
from trainers.engine.isolated import run_isolated
from trainers.protocol import Notice
from trainers.registry import TRAINERS

pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a CUDA GPU")

CASES = {
    **{
        network: ("text_recognition", {"network": network, "distort": 0.5})
        for network in ("crnn", "grcnn", "fan", "sar", "dan", "satrn")
    },
    **{loss: ("reid", {"loss": loss}) for loss in ("strong", "softmax", "oim", "triplet")},
    **{name: (name, {}) for name in TRAINERS if name not in ("text_recognition", "reid")},
}


@pytest.mark.parametrize("case", CASES)
def test_graphs_and_bf16_follow_the_plain_run_across_a_pause(case, tmp_path):
    name, config = CASES[case]
    descriptor, dataset = TRAINERS[name], tmp_path / "dataset"
    dataset.mkdir()
    pkgutil.resolve_name(descriptor.write_sample)(dataset, 300)
    if "dropout" in descriptor.config.model_fields:
        config = config | {"dropout": 0}  # Its masks depend on the precision.

    def task(**changes):
        return make_task(
            descriptor,
            dataset,
            tmp_path,
            config | {"steps": 30, "optimizer": {"lr": 3e-4}} | changes,
            device="cuda",
        )

    plain = run_isolated(task(cuda_graphs=False, precision="fp32"))
    fast = run_with_pauses(task(cuda_graphs=True), [("training", 17)])
    assert [each.message for each in fast.all(Notice) if "CUDA" in each.message] == []
    assert result_of(fast).keys() == result_of(plain).keys()
    assert_close(fast.series("train/loss"), plain.series("train/loss"), rtol=0.03, atol=0)
