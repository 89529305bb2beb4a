"""What the processes of a job on several devices do together. On one device, nothing.

Every rank must make the same calls in the same order.
"""

import hmac
import os
import pickle
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from trainers.errors import Interrupted, RankLost
from trainers.protocol import Group

T = TypeVar("T")

#: A rank may wait long for another to fetch its data. One that hangs is found by its worker.
PATIENCE = timedelta(days=1)
KNOCK_SECONDS = 30
DIGEST_BYTES = 32


@dataclass
class _Standing:
    rank: int = 0
    count: int = 1
    secret: bytes = b""
    #: During a step, the samples that each rank has of the part of the batch at hand.
    samples: Sequence[int] = ()
    waiting: bool = False


_now = _Standing()


class _PeerStopped(Interrupted):
    """All ranks know of this stop already."""


def join(group: Group, device: torch.device) -> None:
    for library in "GLOO", "NCCL":
        os.environ.setdefault(f"{library}_SOCKET_IFNAME", group.interface)
    if group.rank:
        _knock(group)
    listener = group.listener.detach() if group.listener else None
    with _waiting():
        store = dist.TCPStore(  # type: ignore[attr-defined]
            group.host, group.port, group.size, group.rank == 0, PATIENCE, master_listen_fd=listener
        )
        store.set(f"here {group.rank}", "")
        store.wait([f"here {each}" for each in range(group.size)])
    # All are here, so this is quick or it has stalled.
    with _reaching():
        # Decisions travel as CPU tensors, so that they never wait for a GPU.
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, None, PATIENCE, group.size, group.rank, store)
    _now.rank, _now.count, _now.secret = group.rank, group.size, group.secret.encode()


def _knock(group: Group) -> None:
    """Rank 0's port is open before any process starts, so no patience is called for."""
    try:
        socket.create_connection((group.host, group.port), KNOCK_SECONDS).close()
    except OSError as error:
        raise RankLost(
            f"rank {group.rank} cannot reach {group.host}:{group.port} ({error}); "
            "check the firewall, and each worker's TRAINDOCK_ADDRESS"
        ) from None


def rank() -> int:
    return _now.rank


def count() -> int:
    return _now.count


def is_waiting() -> bool:
    return _now.waiting


@contextmanager
def _waiting() -> Iterator[None]:
    _now.waiting = True
    try:
        with _reaching():
            yield
    finally:
        _now.waiting = False


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise (MemoryError if "out of memory" in str(error) else RankLost)(str(error)) from error


def stepping(samples: Sequence[int]) -> None:
    """Outside a step the ranks work on different things, so `total` and `gather` do nothing."""
    _now.samples = samples


def total(tensor: Tensor) -> Tensor:
    """In `step`, the differentiable sum over ranks: `total(errors.sum()) / total(mask.sum())`."""
    summed: Tensor = _Total.apply(tensor) if len(_now.samples) > 1 else tensor
    return summed


def gather(tensor: Tensor) -> Tensor:
    """In `step`, all ranks' rows in the order of the batch, differentiable."""
    if len(_now.samples) <= 1:
        return tensor
    rows_per_sample = len(tensor) // _now.samples[rank()]
    parts = [tensor.new_zeros(n * rows_per_sample, *tensor.shape[1:]) for n in _now.samples]
    parts[rank()] = tensor
    return total(torch.cat(parts))


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, tensor: Tensor) -> Tensor:
        return add_up(tensor.clone(memory_format=torch.contiguous_format))

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return add_up(gradient.clone(memory_format=torch.contiguous_format))


def add_up(tensor: Tensor) -> Tensor:
    """In place."""
    with _waiting():
        dist.all_reduce(tensor)
    return tensor


def take_from_first(tensor: Tensor) -> None:
    flat = tensor.detach().contiguous()
    with _waiting():
        dist.broadcast(flat, 0)
    tensor.detach().copy_(flat)


def anyone(*wishes: bool) -> Sequence[bool]:
    """For each wish, whether any rank has it."""
    if count() == 1:
        return wishes
    return [bool(votes) for votes in add_up(torch.tensor(wishes, dtype=torch.int32)).tolist()]


def collect(value: T) -> list[T]:
    """Each rank's value. Raises Interrupted if a rank has left a `together` block instead."""
    if count() == 1:
        return [value]
    messages = _exchange(pickle.dumps(value))
    if not all(messages):
        raise _PeerStopped
    return list(map(pickle.loads, messages))


@contextmanager
def together() -> Iterator[None]:
    """Work that a stop may cut short. If it does so on one rank, it does on all."""
    try:
        yield
    except _PeerStopped:
        raise
    except Interrupted:
        if count() > 1:
            _exchange(b"")  # Meets the others' next `collect`, at the latest the one below.
        raise
    collect(None)


def _exchange(message: bytes) -> list[bytes]:
    """Signed, because anyone on the network could join the group, and a pickle runs code."""
    signed = hmac.digest(_now.secret, message, "sha256") + message
    sizes = torch.zeros(count(), dtype=torch.int64)
    sizes[rank()] = len(signed)
    add_up(sizes)
    padded = bytearray(signed.ljust(int(sizes.max())))
    rows = torch.empty(count(), len(padded), dtype=torch.uint8)
    with _waiting():
        dist.all_gather(list(rows), torch.frombuffer(padded, dtype=torch.uint8))
    messages = []
    for row, size in zip(rows.numpy(), sizes.tolist(), strict=True):
        digest, content = row[:DIGEST_BYTES].tobytes(), row[DIGEST_BYTES:size].tobytes()
        if not hmac.compare_digest(digest, hmac.digest(_now.secret, content, "sha256")):
            raise RankLost("a message was not signed by this job")
        messages.append(content)
    return messages
