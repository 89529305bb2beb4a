"""The Triton kernel against torch's CTC: on a GPU, or else in Triton's interpreter."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

DEVICE = "cuda" if torch.cuda.device_count() else "cpu"
SIZES = [(1, 1, 2), (15, 8, 3), (63, 25, 37)] + [(300, 130, 5000)] * (DEVICE == "cuda")


def compare(frames, longest, classes):
    from trainers.text_recognition.ctc_kernel import ctc_nll

    generator = torch.Generator().manual_seed(frames)
    logits = (3 * torch.randn(4, frames, classes, generator=generator)).requires_grad_()
    lengths = torch.tensor([0, 1, longest // 2, longest])
    targets = torch.randint(1, classes, (4, longest), generator=generator)
    targets *= torch.arange(longest) < lengths[:, None]
    ours = ctc_nll(logits.to(DEVICE).log_softmax(2), targets.to(DEVICE), lengths.to(DEVICE)).cpu()
    exact = logits.double().log_softmax(2).transpose(0, 1)
    theirs = functional.ctc_loss(
        exact, targets, torch.full((4,), frames), lengths, reduction="none"
    )
    assert_close(ours, theirs.float(), atol=1e-4, rtol=1e-5)
    gradients = [torch.autograd.grad(losses.sum(), logits)[0] for losses in (ours, theirs)]
    # Rounding grows with the size of the log likelihood.
    assert_close(*gradients, atol=1e-5 * frames, rtol=1e-3)


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not made for this system")
def test_the_kernel_gives_torchs_losses_and_gradients():
    # In a process of its own, since Triton reads the setting when it is imported.
    interpreted = {"TRITON_INTERPRET": str(int(DEVICE == "cpu"))}
    subprocess.run([sys.executable, "-m", __name__], env=os.environ | interpreted, check=True)


if __name__ == "__main__":
    for size in SIZES:
        compare(*size)
