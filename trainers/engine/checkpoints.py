"""The checkpoint format, and writing it without holding up training."""

import hashlib
import json
import platform
import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from trainers.engine.threads import side_threads
from trainers.errors import Diverged
from trainers.protocol import STATE_FILE, WEIGHTS_FILE, Saved
from trainers.tensor_files import FORMAT_VERSION, read_about

#: Those whose version can change what a model computes, if they are installed.
LIBRARIES = "traindock", "torchvision", "numpy", "pillow", "transformers", "timm"


@dataclass(frozen=True)
class TensorFile:
    """A safetensors file with JSON in its metadata. Reading one runs no code."""

    tensors: dict[str, Tensor]
    about: dict[str, Any]

    @classmethod
    def read(cls, file: Path) -> Self:
        about = read_about(file)
        assert about is not None
        return cls(load_file(file), about)

    def write(self, file: Path) -> str:
        """Returns the file's SHA-256."""
        metadata = {"traindock_format": str(FORMAT_VERSION), "traindock": json.dumps(self.about)}
        save_file({name: t.contiguous() for name, t in self.tensors.items()}, file, metadata)
        with open(file, "rb") as written:
            return hashlib.file_digest(written, "sha256").hexdigest()


@dataclass(frozen=True)
class Weights(TensorFile):
    """`about` holds trainer, config, facts, fingerprint and step: all that rebuilds the model.

    It may hold `versions` too. Imported weights need only `facts`.
    """

    #: For a warm start: each optimizer's state by its name, keyed "<parameter's index>/<key>".
    optimizers: dict[str, dict[str, Tensor]] = field(default_factory=dict)


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "torch": str(torch.__version__)}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


def by_optimizer(state: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """The optimizers' part of a state file."""
    found: dict[str, dict[str, Tensor]] = {}
    for key, tensor in state.items():
        name, slash, rest = key.partition("/")
        if slash:
            found.setdefault(name, {})[rest] = tensor
    return found


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies on the host. Not in pinned memory: freeing that would spoil a graph being recorded."""
    as_stored = torch.contiguous_format  # Or writing would copy each convolution's again.
    return {k: v.detach().to("cpu", copy=True, memory_format=as_stored) for k, v in tensors.items()}


class Saver:
    """Writes one checkpoint at a time in the background, and reports each when it is whole."""

    def __init__(self, report: Callable[[Saved], None]) -> None:
        self._report = report
        self._thread = side_threads(1, "saver")
        self._pending: Future[None] | None = None

    def save(self, saved: Saved, weights: TensorFile, state: TensorFile) -> None:
        """The one before must be written."""
        weights = replace(weights, about=weights.about | {"versions": versions()})
        files = {WEIGHTS_FILE: weights, STATE_FILE: state}
        self._pending = self._thread.submit(self._write, saved, files)

    def _write(self, saved: Saved, files: dict[str, TensorFile]) -> None:
        for file in files.values():
            for name, tensor in file.tensors.items():
                # The sum is twenty times quicker, but can overflow.
                if not tensor.sum().isfinite() and not tensor.isfinite().all():
                    raise Diverged(name, saved.step)
        saved.folder.mkdir(parents=True)
        try:
            checksums = {name: file.write(saved.folder / name) for name, file in files.items()}
        except Exception:
            shutil.rmtree(saved.folder)
            raise
        self._report(replace(saved, checksums=checksums))

    @property
    def is_busy(self) -> bool:
        return bool(self._pending and not self._pending.done())

    def check(self) -> None:
        """Raise what a finished write raised."""
        if self._pending and self._pending.done():
            self.wait()

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def close(self) -> None:
        self._thread.shutdown()
