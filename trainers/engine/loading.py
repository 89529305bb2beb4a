"""From a file of weights to a model, with no server. As a program, it checks an upload."""

import os
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from trainers.cache import Cache
from trainers.config import overlay
from trainers.engine.context import Context
from trainers.engine.model import build_trainer, read_weights, trainer_class
from trainers.engine.pictures import PathLike
from trainers.engine.plugins import installed_trainer
from trainers.engine.predictor import borrowed
from trainers.errors import JobError
from trainers.fitting import MISFIT, require_fit
from trainers.protocol import Task
from trainers.published import recognise
from trainers.references import HUB_NAME
from trainers.tensor_files import read_about


def load(
    path: PathLike,
    *,
    device: str | torch.device = "cpu",
    config: Mapping[str, Any] | None = None,
    plugin: PathLike | None = None,
) -> Any:
    """Downloaded weights, or published files, as an object with a `predict` method.

    `config` changes settings as in a predict job, and gives the paths of what the weights only
    name, such as `text_encoder`. `plugin` is the file of the trainer, if it is your own.
    """
    file = Path(path).expanduser().resolve(strict=True)
    changes = {k: str(v) if isinstance(v, os.PathLike) else v for k, v in (config or {}).items()}
    task = replace(_task(file, changes, plugin), weights=file)
    # Making a tensor tells which GPU "cuda" is, or that there is none.
    with borrowed(task, torch.empty(0, device=device).device) as context:
        context.weights = weights = read_weights(file, context)
        for key in context.config.references("predict", weights.about.get("config", {})):
            task.references[key] = _find(key, context)
        trainer = build_trainer(context.config, weights.about["facts"], context)
        return pkgutil.resolve_name(task.descriptor.predictor)(trainer, context)


def _task(path: Path, changes: dict[str, Any], plugin: PathLike | None = None) -> Task:
    if about := read_about(path):
        descriptor = installed_trainer(about["trainer"], [os.fspath(plugin)] if plugin else [])
        values = {k: v for k, v in about["config"].items() if k in descriptor.config.model_fields}
    elif published := recognise(path, str(path)):
        descriptor, implied = published
        values = overlay(descriptor.presets["default"], implied)
    else:
        raise JobError(
            "bad_weights", f"{path} is neither traindock's weights nor files that a family imports"
        )
    before, after = (descriptor.config.model_validate(overlay(values, c)) for c in ({}, changes))
    for key in sorted(before.model_keys & changes.keys() - after.references("predict", {}).keys()):
        if getattr(before, key) != getattr(after, key):
            raise JobError("weights_mismatch", f"config.{key} comes from the weights; leave it out")
    return Task("predict", descriptor, after.model_dump(mode="json"), None, Path(), Cache(Path()))


def _find(key: str, context: Context) -> Path:
    name = getattr(context.config, key)
    if (local := Path(name).expanduser()).exists():
        return local.resolve()
    if HUB_NAME.fullmatch(name) and (downloaded := context.referenced(key)):
        return downloaded
    raise JobError(
        "weights_gone",
        f"the weights need their {key}, {name!r}, which is not here; download it with "
        f"`traindock models download`, and pass config={{{key!r}: its path}}",
    )


def check_fit(path: Path) -> None:
    """Raises unless the files fit the network that they describe, which is built without memory."""
    with borrowed(_task(path, {}), torch.device("cpu")) as context:
        weights = read_weights(path, context)
        with torch.device("meta"):
            trainer = trainer_class(context.task.descriptor)(context.config, weights.about["facts"])
    wanted = trainer.saved_tensors()
    if "config" not in weights.about:
        # A published file may hold one network of several.
        held = tuple({f"{key.partition('.')[0]}." for key in weights.tensors})
        wanted = {
            key: t for key, t in wanted.items() if key in weights.tensors or key.startswith(held)
        }
    require_fit(wanted, weights.tensors, MISFIT)


if __name__ == "__main__":
    try:
        check_fit(Path(sys.argv[1]))
    except JobError as error:
        print(error)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        print(f"no network can be built from these files: {error!a:.300}")
