"""Threads that work beside the training step without slowing it."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from threadpoolctl import ThreadpoolController


def side_threads(count: int, name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, name, initializer=_use_one_core)


@cache
def openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _use_one_core() -> None:
    # One parallel operation here would start a second OpenMP team. With more threads than cores,
    # OpenMP sleeps at its barriers from then on, which more than doubles a small CPU step.
    torch.get_num_threads()  # Torch sets a thread's count on first use; that must come first.
    openmp().limit(limits=1)
