"""A GRU that trains faster on a CPU, where torch has no fused kernel for one."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable


class Gru(nn.GRU):
    """One layer and direction, batch first. Only the gradients' way differs from `nn.GRU`."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(inputs, width, batch_first=True)

    def forward(self, input: Any, hx: Tensor | None = None) -> Any:
        if not (input.is_cpu and torch.is_grad_enabled()):
            return super().forward(input, hx)
        reading, recurring, reading_bias, recurring_bias = self.parameters()
        read = F.linear(input.transpose(0, 1), reading, reading_bias)
        first = recurring.new_zeros(len(input), self.hidden_size) if hx is None else hx[0]
        states = _Recurrence.apply(read, first, recurring, recurring_bias)
        return states.transpose(0, 1), states[-1:]


class _Recurrence(torch.autograd.Function):
    """Autograd takes some forty operations a time step. This leaves nine in the loops."""

    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(ctx: Any, read: Tensor, first: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """read: (time, batch, 3 × width), the input's part of the reset, keep and new values."""
        width, across = first.shape[1], weight.T.contiguous()
        # They begin as the part of each sum that is known, and end as what the gradient needs.
        sums, news = read + bias, read[..., 2 * width :].clone()
        sums[..., 2 * width :] = bias[2 * width :]
        state, states = first, torch.empty_like(news)
        parts = sums, sums[..., : 2 * width], *sums.chunk(3, dim=2), news, states
        for summed, gates, reset, keep, recalled, new, out in zip(*parts, strict=True):
            summed.addmm_(state, across)
            gates.sigmoid_()
            state = torch.lerp(new.addcmul_(reset, recalled).tanh_(), state, keep, out=out)
        ctx.save_for_backward(first, weight, sums, news, states)
        return states

    @staticmethod
    @once_differentiable
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        first, weight, sums, news, states = ctx.saved_tensors
        (reset, keep, recalled), before = (
            sums.chunk(3, dim=2),
            torch.cat([first[None], states[:-1]]),
        )
        # How each state changes with the three sums that made it.
        by_new = (1 - keep) * (1 - news * news)
        by_recalled = by_new * reset
        slopes = by_recalled * recalled * (1 - reset), (states - news) * (1 - keep), by_recalled
        of_sums = torch.stack(slopes, dim=2)
        of_states = torch.cat([torch.zeros_like(first)[None], given])
        flat, rows = of_sums.flatten(2), of_states.unbind()
        steps = zip(of_sums, flat, keep, rows[:-1], rows[1:], of_states[1:, :, None], strict=True)
        for by_gate, of_sum, kept, of_earlier, of_state, for_each_gate in reversed(list(steps)):
            by_gate.mul_(for_each_gate)
            of_earlier.addcmul_(of_state, kept).addmm_(of_sum, weight)
        of_weight, of_bias = flat.flatten(0, 1).T @ before.flatten(0, 1), flat.sum((0, 1))
        of_sums[:, :, 2] = by_new * of_states[1:]
        return flat, of_states[0], of_weight, of_bias
