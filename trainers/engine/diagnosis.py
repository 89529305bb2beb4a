"""Finding what a trainer keeps or draws that a resume would not get back."""

import hashlib
import logging
import pickle
import random
import sys
import warnings
from collections import ChainMap, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainers.engine import own_code
from trainers.engine.batches import Draws, Plan
from trainers.engine.context import Context
from trainers.engine.datasets import DatasetTrainer
from trainers.engine.freezing import Frozen
from trainers.engine.graphs import GRAPHING
from trainers.engine.model import AnyTrainer, build_trainer, inference, trainer_class
from trainers.engine.samples import open_views, read_samples
from trainers.engine.seeding import TORCH, generator_states
from trainers.protocol import Task

DEPTH = 6
#: A longer list or dict is watched by its length alone.
ITEMS = 200
NAMES_SHOWN = 5
GENERATORS = random.Random, np.random.Generator, np.random.RandomState, torch.Generator
#: Where each method may get its randomness.
RANDOMNESS = {"plan": "its `rng`", "load": "its `draws`", "step": "torch", "evaluate": "torch"}
MODULE_PARTS = set(vars(nn.Module()))


@contextmanager
def _ready(task: Task) -> Iterator[tuple[AnyTrainer, Context, frozenset[str]]]:
    """The trainer with its data, in this process; and the data's splits."""
    task.folder.mkdir(parents=True, exist_ok=True)
    with Context(task, lambda _: None, lambda *_: False) as context:
        prepared = trainer_class(task.descriptor).prepare(context.config, context)
        trainer = build_trainer(context.config, prepared.facts, context)
        trainer.data = prepared.data
        yield trainer, context, prepared.splits


def against_graphs(task: Task) -> list[str]:
    """Why a GPU would not replay a `graphable` step, as far as a CPU can tell."""
    if not trainer_class(task.descriptor).graphable:
        return []
    with _ready(task) as (trainer, context, _), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Frozen)
        keys = Plan(trainer.plan, 0).keys(1)
        context.callback(GRAPHING.reset, GRAPHING.set(True))
        trainer.step(trainer.load(keys, Draws(0, 1, slice(0, len(keys)))), lambda *_: None)
    return [str(each.message) for each in caught if each.category is Frozen]


def diagnose(task: Task) -> list[str]:
    """Calls each of the trainer's methods, and says what they change."""
    with _ready(task) as (trainer, context, splits):
        findings: list[str] = []

        def watch(method: str, call: Callable[[], Any]) -> Any:
            before, drawn = _state(trainer), generator_states()
            result = call()
            findings.extend(_changes(method, before, _state(trainer)))
            for name, state in generator_states().items():
                seeded = RANDOMNESS[method] == "torch" and (
                    name == TORCH or isinstance(trainer, DatasetTrainer)
                )
                if state != drawn[name] and not seeded:
                    findings.append(
                        f"`{method}` draws from {name}, which a resume does not put back; "
                        f"draw from {RANDOMNESS[method]}"
                    )
            return result

        def differs(method: str, one: Any, other: Any) -> None:
            if _state_of(one, "") != _state_of(other, ""):
                findings.append(f"`{method}` gives another result each time, from the same seed")

        def plan() -> Any:
            return Plan(trainer.plan, 0).keys(1)

        def load() -> Any:
            return trainer.load(keys, Draws(0, 1, slice(0, len(keys))))

        differs("plan", keys := watch("plan", plan), plan())
        batch = watch("load", load)
        if isinstance(trainer, DatasetTrainer):
            findings += _diagnose_dataset(trainer, context)
        else:
            differs("load", batch, load())
        watch("step", lambda: trainer.step(batch, lambda *_: None))
        if "validation" in splits:
            with inference(trainer, context, "validating"):
                saved = _state_of(trainer.saved_tensors(), "self")
                watch("evaluate", lambda: trainer.evaluate("validation", context, None))
                if saved != _state_of(trainer.saved_tensors(), "self"):
                    findings.append("`evaluate` changes a parameter or a buffer; it must only read")
    return findings


def _diagnose_dataset(trainer: DatasetTrainer[Any], context: Context) -> list[str]:
    dataset = open_views(type(trainer), context.config, context.dataset, True)["train", True]
    indices = list(range(min(8, len(dataset))))

    def state() -> dict[str, Any]:
        return _state_of(dataset, "dataset") | _globals()

    def read() -> dict[str, Any]:
        return _state_of(read_samples(dataset, indices, indices), "")

    before, first = state(), read()
    if first == read():
        return []
    changed = _names([name for name, value in state().items() if before.get(name) != value])
    cause = f"it changes {changed}" if changed else "it may make an unseeded generator"
    return [
        f"the dataset gives another sample each time, from the same seed: {cause}. Draw only from "
        "the global generators of torch, `np.random` and `random`, which are seeded for each sample"
    ]


def _changes(method: str, before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    generators = [name for name in changed if isinstance(after.get(name), bytes)]
    if generators:
        yield (
            f"`{method}` draws from {_names(generators)}, a generator that a resume does not put "
            f"back; draw from {RANDOMNESS[method]}"
        )
    if others := [name for name in changed if name not in generators]:
        fix = "keep it in a buffer (`register_buffer`), or derive it"
        yield f"`{method}` changes {_names(others)}, which no checkpoint holds; {fix}"


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names[:NAMES_SHOWN]) + ", …" * (
        len(names) > NAMES_SHOWN
    )


def _state(trainer: AnyTrainer) -> dict[str, Any]:
    """All but what checkpoints hold, and what the engine keeps."""
    saved = trainer.saved_tensors()
    found = _globals()
    for path, module in trainer.named_modules():
        held = dict(module.named_buffers(recurse=False)) | vars(module)
        if module is trainer:
            own = (kind for kind in type(module).__mro__ if not _is_library(kind.__module__))
            held = {**ChainMap(held, *(dict(vars(kind)) for kind in own))}
            if isinstance(trainer, DatasetTrainer):
                del held["data"]
        for name, value in held.items():
            whole = f"{path}.{name}".lstrip(".")
            if name not in MODULE_PARTS and whole not in saved and not name.startswith("__"):
                found |= _state_of(value, f"self.{whole}")
    return found


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in ("torch", "trainers", "abc", "typing", "builtins")


def _globals() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") in own_code.FILES:
            for name, value in vars(module).items():
                found |= {} if name.startswith("__") else _state_of(value, name)
    return found


def _state_of(value: Any, name: str, depth: int = DEPTH) -> dict[str, Any]:
    """Something to compare for each of a value's parts, by name. For a generator it is bytes."""
    parts: dict[str, Any]
    if isinstance(value, GENERATORS):
        return {name: pickle.dumps(value)}
    if isinstance(value, Tensor):
        value = value.detach().to_dense().reshape(-1).contiguous().view(torch.uint8).numpy()
    if isinstance(value, np.ndarray):
        return {name: hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()}
    if isinstance(value, Mapping | list | tuple | deque | set):
        pairs = value.items() if isinstance(value, Mapping) else enumerate(value)
        parts = {f"{name}[{key!r}]": each for key, each in pairs} if len(value) <= ITEMS else {}
        parts = parts or {name: len(value)}
    elif isinstance(value, type | ModuleType | nn.Module | logging.Logger | Context):
        return {}
    elif hasattr(value, "__dict__") and not hasattr(value, "tobytes"):
        parts = {f"{name}.{key}": each for key, each in vars(value).items()}
    else:
        return {name: repr(value.tobytes() if hasattr(value, "tobytes") else value)}
    found: dict[str, Any] = {}
    for part, each in parts.items() if depth else ():
        found |= _state_of(each, part, depth - 1)
    return found
