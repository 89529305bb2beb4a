"""What the processes of a job on several devices do together. On one device, nothing.

Every rank must make the same calls in the same order.
"""

from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

T = TypeVar("T")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def total(tensor: Tensor) -> Tensor:
    """The sum over all ranks, differentiable: `total(errors.sum()) / total(mask.sum())`."""
    summed: Tensor = _Total.apply(tensor) if count() > 1 else tensor
    return summed


def gather(tensor: Tensor) -> Tensor:
    """All ranks' rows in the order of the batch, differentiable."""
    if count() == 1:
        return tensor
    nothing = torch.zeros_like(tensor)
    return total(torch.cat([tensor if each == rank() else nothing for each in range(count())]))


def collect(value: T) -> list[T]:
    """Each rank's value."""
    values: list[Any] = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, tensor: Tensor) -> Tensor:
        summed = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(summed)
        return summed

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return total(gradient)
