"""Importing large libraries without the garbage collector's help."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For what lives as long as the process.

    Walking it takes a sixth of an import's time and most of an exit's, and a fork would copy it.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
