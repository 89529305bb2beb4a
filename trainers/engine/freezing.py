"""Noticing what a CUDA graph would freeze in a step that was not written for one."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from trainers.engine.batches import Batch
from trainers.engine.nesting import beside_tensors
from trainers.engine.seeding import TORCH, generator_states


class Frozen(UserWarning):
    """A step that warns of this is not recorded."""


@contextmanager
def warning_of_frozen(batch: Batch) -> Iterator[None]:
    """Around a step. A graph replays its kernels on new tensors, and none of its Python."""
    before = generator_states()
    if next(iter(batch.values())).is_cpu:  # Then so are the draws that would be a GPU's.
        del before[TORCH]
    yield
    after = generator_states()
    causes = [f"the step draws from {name}" for name in before if before[name] != after[name]]
    if kinds := {type(each).__name__ for each in beside_tensors(batch) if each is not None}:
        causes.append(f"a batch holds values that are no tensors ({', '.join(sorted(kinds))})")
    if causes:
        warnings.warn(f"{' and '.join(causes)}, which a graph would freeze", Frozen, stacklevel=1)
