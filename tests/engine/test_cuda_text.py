import pytest
import torch
from torch.testing import assert_close

from tests.support.tasks import make_task, result_of
from trainers.engine.contract import run_with_pauses
from trainers.engine.isolated import run_isolated
from trainers.protocol import Notice
from trainers.registry import TRAINERS

pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("network", ["crnn", "grcnn", "fan", "sar", "dan", "satrn"])
def test_graphs_and_bf16_follow_the_plain_run_across_a_pause(network, words, tmp_path):
    def task(**changes):
        config = {"network": network, "distort": 0.5, "dropout": 0} | changes
        return make_task(TRAINERS["text_recognition"], words, tmp_path, config, device="cuda")

    plain = run_isolated(task(cuda_graphs=False, precision="fp32"))
    fast = run_with_pauses(task(cuda_graphs=True), [("training", 17)])
    assert not fast.all(Notice)
    assert_close(fast.series("train/loss"), plain.series("train/loss"), rtol=0.02, atol=0)
    assert result_of(fast)["test/loss"] == pytest.approx(result_of(plain)["test/loss"], rel=0.05)
