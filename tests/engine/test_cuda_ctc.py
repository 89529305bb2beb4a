import pytest
import torch
from torch.testing import assert_close

from trainers.text_recognition.losses import ctc_losses

pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("frames", "longest", "classes"), [(1, 1, 2), (15, 8, 3), (63, 25, 37), (300, 130, 5000)]
)
def test_the_kernel_gives_torchs_losses_and_gradients(frames, longest, classes):
    generator = torch.Generator().manual_seed(frames)
    logits = 3 * torch.randn(16, frames, classes, generator=generator)
    lengths = torch.randint(longest + 1, (16, 1), generator=generator)
    lengths[:2, 0] = torch.tensor([0, longest])
    targets = torch.randint(1, classes, (16, longest), generator=generator)
    targets *= torch.arange(longest) < lengths
    found = []
    for device in "cuda", "cpu":
        leaf = logits.to(device, copy=True).requires_grad_()
        losses = ctc_losses(leaf, targets.to(device))
        losses.sum().backward()
        found.append((losses.detach().cpu(), leaf.grad.cpu()))
    assert_close(*found, atol=2e-4, rtol=2e-3)
