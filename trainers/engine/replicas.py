"""Keeping the ranks' copies of a model in step. Parameters are equal; buffers are each rank's."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from trainers.engine import ranks
from trainers.engine.trainer import Trainer


def add_up_gradients(parameters: Sequence[nn.Parameter]) -> None:
    """One all-reduce. A parameter that no rank used keeps no gradient, as on one device."""
    own = [p.grad if p.grad is not None else torch.zeros_like(p) for p in parameters]
    unused = [at for at, parameter in enumerate(parameters) if parameter.grad is None]
    flat = torch.cat([*(each.reshape(-1) for each in own), own[0].new_ones(len(own))])
    *summed, users = flat.split([*(each.numel() for each in own), len(own)])
    if unused:
        users[unused] = 0
    ranks.add_up(flat)
    torch._foreach_copy_(own, [s.view(o.shape) for s, o in zip(summed, own, strict=True)])
    for at, used in zip(unused, users[unused].tolist() if unused else [], strict=True):
        parameters[at].grad = own[at] if used else None


class Replica:
    def __init__(self, trainer: Trainer[Any, Any]) -> None:
        saved = trainer.saved_tensors() if ranks.count() > 1 else {}
        self._parameters = [each for name, each in trainer.named_parameters() if name in saved]
        self._trainer, self._saved = trainer, set(saved)

    @property
    def _buffers(self) -> dict[str, Tensor]:
        return {name: each for name, each in self._trainer.named_buffers() if name in self._saved}

    def start_equal(self) -> None:
        """One seed gives other roundings on another kind of CPU."""
        for tensor in *self._parameters, *self._buffers.values():
            ranks.take_from_first(tensor)

    @contextmanager
    def first_ranks_buffers(self) -> Iterator[None]:
        """They are the ones that the weights file holds, so they are the ones to score."""
        own = {name: buffer.clone() for name, buffer in self._buffers.items()}
        for buffer in self._buffers.values():
            ranks.take_from_first(buffer)
        try:
            yield
        finally:
            for name, buffer in self._buffers.items():
                buffer.copy_(own[name])

    def saved_tensors(self) -> dict[str, Tensor]:
        """The buffers of the ranks after the first."""
        own = {name: buffer.cpu() for name, buffer in self._buffers.items() if ranks.rank()}
        return {
            f"rank{rank}.{name}": buffer
            for rank, buffers in enumerate(ranks.collect(own))
            for name, buffer in buffers.items()
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """A rank that the checkpoint lacks keeps the first one's buffers."""
        for name, buffer in self._buffers.items():
            buffer.copy_(tensors.get(f"rank{ranks.rank()}.{name}", buffer))

    def all_equal(self) -> bool:
        digest = hashlib.sha256()
        for parameter in self._parameters:
            digest.update(parameter.detach().float().cpu().numpy().tobytes())
        return len(set(ranks.collect(digest.digest()))) == 1
