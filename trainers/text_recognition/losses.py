"""Losses of text recognition."""

import torch
from torch import Tensor
from torch.nn import functional

from trainers.engine.compiling import has_triton
from trainers.engine.graphs import GRAPHING


def ctc_losses(logits: Tensor, targets: Tensor) -> Tensor:
    """Each sample's negative log likelihood over its label's length (Graves et al. 2006).

    logits: (batch, frames, classes); targets: (batch, longest label), padded with 0.
    Every label must fit into the frames.
    """
    log_probs = logits.float().log_softmax(-1)
    lengths = (targets != 0).sum(1)
    if GRAPHING.get() and has_triton():
        from trainers.text_recognition.ctc_kernel import ctc_nll

        nll = ctc_nll(log_probs, targets, lengths)
    else:
        frames = torch.full_like(lengths, logits.shape[1])
        nll = functional.ctc_loss(
            log_probs.transpose(0, 1), targets.long(), frames, lengths, reduction="none"
        )
    return nll / lengths.clamp(min=1)


def attention_losses(logits: Tensor, wanted: Tensor) -> Tensor:
    """Each sample's cross-entropy, summed over the steps that are not padding.

    logits: (batch, steps, classes); wanted: (batch, steps), padded with 0.
    """
    steps = functional.cross_entropy(
        logits.float().flatten(0, 1), wanted.flatten(), ignore_index=0, reduction="none"
    )
    return steps.view_as(wanted).sum(1)
