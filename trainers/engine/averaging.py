"""A moving average of the weights, which usually scores better than the last step's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain

import torch
from torch import Tensor, nn


class Average:
    """Of all that a module trains, and of its statistics. With no decay, of nothing."""

    def __init__(self, module: nn.Module, saved: Mapping[str, Tensor], decay: float | None) -> None:
        self._decay = decay or 0
        trained = ((name, each) for name, each in module.named_parameters() if each.requires_grad)
        self._live = {
            name: tensor.detach()
            for name, tensor in chain(trained, module.named_buffers())
            if decay and name in saved and tensor.is_floating_point()
        }
        self._other = {name: tensor.clone() for name, tensor in self._live.items()}

    def update(self, step: int) -> None:
        if self._live:
            # A short memory at first, or the initial weights would linger for 1/(1 - decay) steps.
            decay = min(self._decay, (1 + step) / (10 + step))
            torch._foreach_lerp_(list(self._other.values()), list(self._live.values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The module holds the average meanwhile."""
        self.swap()
        try:
            yield
        finally:
            self.swap()

    def swap(self) -> None:
        # In place, since optimizers and CUDA graphs point at the module's memory.
        for name, live in self._live.items():
            held = live.clone()
            live.copy_(self._other[name])
            self._other[name] = held

    def saved_tensors(self) -> dict[str, Tensor]:
        """While the average is applied: the weights that training goes on from."""
        return {f"unaveraged.{name}": tensor for name, tensor in self._other.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """The module holds the saved average on entry, and the weights to train on return."""
        for name, other in self._other.items():
            other.copy_(tensors[f"unaveraged.{name}"])
        self.swap()
