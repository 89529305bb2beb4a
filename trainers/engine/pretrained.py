"""Weights that others published: fetching them from the hub, and reading them safely."""

import pickle
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from trainers.errors import JobError
from trainers.files import is_clutter
from trainers.tensor_files import is_safetensors, is_torch_file

#: In order of preference. Neither is read in a way that could run code.
HUB_WEIGHTS = "*.safetensors", "pytorch_model.bin"
#: Configs and tokenizers.
HUB_DESCRIPTIONS = "*.json", "*.txt", "*.model"
RETRY_SECONDS = 2, 8, 30


def download(name: str) -> Path:
    """A hub model's folder. A copy on this machine is used as it is, so that a resume agrees."""
    for weights in HUB_WEIGHTS:
        with suppress(FileNotFoundError):
            return _snapshot(name, weights, offline=True)
    for weights in HUB_WEIGHTS:
        if any((folder := _fetched(name, weights)).glob(weights)):
            return folder
    raise FileNotFoundError("it holds no weights for torch")


def _fetched(name: str, weights: str) -> Path:
    """The hub's client retries the files, but not its first question about the model."""
    for pause in RETRY_SECONDS:
        try:
            return _snapshot(name, weights, offline=False)
        except FileNotFoundError as error:
            status = getattr(getattr(error.__cause__, "response", None), "status_code", 0)
            if status != 429 and status < 500:
                raise
        time.sleep(pause)
    return _snapshot(name, weights, offline=False)


def _snapshot(name: str, weights: str, *, offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    wanted = [weights, *HUB_DESCRIPTIONS]
    # Subfolders hold copies in other formats.
    folder = Path(
        snapshot_download(
            name, allow_patterns=wanted, ignore_patterns="*/*", local_files_only=offline
        )
    )
    # Another program may have fetched single files.
    if offline and not (any(folder.glob(weights)) and (folder / "config.json").exists()):
        raise FileNotFoundError(weights)
    return folder


def read_tensors(path: Path) -> dict[str, Any]:
    """What a safetensors or torch file holds, or the one such file in a folder. Runs no code."""
    file = _only_weights_file(path) if path.is_dir() else path
    if is_safetensors(file):
        return load_file(file)
    try:
        content = torch.load(file, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError):
        content = None
    if not isinstance(content, dict):
        raise JobError(
            "bad_weights",
            f"{file.name} is damaged, or holds more than tensors and plain values; "
            "save a state dict with safetensors or torch.save",
        )
    return content


def _only_weights_file(folder: Path) -> Path:
    files = sorted(file for file in folder.iterdir() if not is_clutter(file.name))
    found = list(filter(is_safetensors, files)) or list(filter(is_torch_file, files))
    if len(found) != 1:
        held = ", ".join(file.name for file in found) or "none"
        raise JobError("bad_weights", f"{folder} should hold one file of weights, but has {held}")
    return found[0]
