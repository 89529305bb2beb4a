import pytest
import torch
from torch import nn
from torch.testing import assert_close

from trainers.engine.gru import Gru


@pytest.mark.parametrize(("steps", "starts"), [(1, True), (7, True), (7, False)])
@pytest.mark.parametrize(("mixed", "tolerance"), [(False, 1e-5), (True, 0.05)])
def test_it_gives_torchs_states_and_gradients(steps, starts, mixed, tolerance):
    torch.manual_seed(0)
    layer = Gru(5, 4)
    inputs = [torch.randn(3, steps, 5), *[torch.randn(1, 3, 4)] * starts]
    leaves = [*(each.requires_grad_() for each in inputs), *layer.parameters()]
    pulls = torch.randn(3, steps, 4), torch.randn(1, 3, 4)
    wanted = nn.GRU.forward(layer, *inputs)
    with torch.autocast("cpu", enabled=mixed):
        found = layer(*inputs)
    ours, theirs = ([*each, *torch.autograd.grad(each, leaves, pulls)] for each in (found, wanted))
    assert_close(ours, theirs, atol=tolerance, rtol=0)
