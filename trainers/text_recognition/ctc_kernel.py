"""CTC as one Triton kernel. PyTorch's reads the lengths on the host, which no graph can do."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

#: Stands for log 0; unlike -inf it can be subtracted from itself.
IMPOSSIBLE = tl.constexpr(-1e30)


@triton.jit
def _merge(
    scores: tl.tensor, state: tl.tensor, may_skip: tl.tensor, way: tl.constexpr, block: tl.constexpr
) -> tl.tensor:
    """Sum the paths that stay, move one state or skip a blank, coming from direction `way`."""
    one, two = state + way, state + 2 * way
    moved = tl.gather(scores, one & (block - 1), 0)
    moved = tl.where((one >= 0) & (one < block), moved, IMPOSSIBLE)
    skipped = tl.where(may_skip, tl.gather(scores, two & (block - 1), 0), IMPOSSIBLE)
    top = tl.maximum(scores, tl.maximum(moved, skipped))
    return top + tl.log(tl.exp(scores - top) + tl.exp(moved - top) + tl.exp(skipped - top))


@triton.jit
def _forward_backward(
    emissions: tl.tensor,
    classes: tl.tensor,
    lengths: tl.tensor,
    nll: tl.tensor,
    occupancy: tl.tensor,
    frames: int,
    states: int,
    block: tl.constexpr,
) -> None:
    sample = tl.program_id(0).to(tl.int64)
    state = tl.arange(0, block)
    last = 2 * tl.load(lengths + sample).to(tl.int32)
    used = state <= last
    own = classes + sample * states + state
    label = tl.load(own, used, 0)
    from_behind = used & (state >= 2)
    from_behind &= label != tl.load(own - 2, from_behind, 0)
    from_ahead = state + 2 <= last
    from_ahead &= label != tl.load(own + 2, from_ahead, 0)
    row = sample * frames * states + state

    # `occupancy` first holds the forward scores, without the frame's own emission.
    arriving = tl.where(state < 2, 0.0, IMPOSSIBLE)
    alpha = arriving
    for frame in range(frames):
        at = row + frame * states
        tl.store(occupancy + at, arriving, used)
        alpha = tl.where(used, arriving + tl.load(emissions + at, used, 0.0), IMPOSSIBLE)
        arriving = _merge(alpha, state, from_behind, -1, block)
    leaving = tl.where(used & (state >= last - 1), 0.0, IMPOSSIBLE)
    top = tl.max(alpha + leaving, 0)
    likelihood = top + tl.log(tl.sum(tl.exp(alpha + leaving - top), 0))
    tl.store(nll + sample, -likelihood)
    tl.debug_barrier()
    for back in range(frames):
        at = row + (frames - 1 - back) * states
        beta = tl.where(used, leaving + tl.load(emissions + at, used, 0.0), IMPOSSIBLE)
        share = tl.exp(tl.load(occupancy + at, used, 0.0) + beta - likelihood)
        tl.store(occupancy + at, share, state < states)
        leaving = _merge(beta, state, from_ahead, 1, block)


class _Ctc(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, emissions: Tensor, classes: Tensor, lengths: Tensor) -> Tensor:
        batch, frames, states = emissions.shape
        nll, occupancy = emissions.new_empty(batch), torch.empty_like(emissions)
        # At least one state a thread: a state that two threads share would be updated twice.
        block = max(32, triton.next_power_of_2(states))
        _forward_backward[(batch,)](
            emissions, classes, lengths, nll, occupancy, frames, states, block, num_warps=1
        )
        ctx.save_for_backward(occupancy)
        return nll

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0] * -gradient[:, None, None], None, None


def ctc_nll(log_probs: Tensor, targets: Tensor, lengths: Tensor) -> Tensor:
    """log_probs: (batch, frames, classes) float32; targets: (batch, longest label)."""
    batch, frames, _ = log_probs.shape
    # The states are the label's characters with a blank before, between and after them.
    classes = targets.new_zeros(batch, 2 * targets.shape[1] + 1, dtype=torch.long)
    classes[:, 1::2] = targets
    emissions = log_probs.gather(2, classes[:, None].expand(-1, frames, -1)).contiguous()
    nll: Tensor = _Ctc.apply(emissions, classes, lengths)
    return nll
