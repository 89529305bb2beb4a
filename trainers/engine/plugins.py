"""Importing a plugin. Only disposable processes do: never the API, a worker or its forkserver."""

import hashlib
import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType

import torch
from pydantic import ValidationError

from trainers.descriptor import Descriptor
from trainers.engine import own_code
from trainers.engine.context import Context
from trainers.engine.datasets import DatasetTrainer
from trainers.engine.model import AnyTrainer, trainer_class
from trainers.engine.publishing import config_of, problems, publish
from trainers.engine.samples import loaders_of
from trainers.engine.seeding import seed_all
from trainers.engine.trainer import Trainer
from trainers.errors import BrokenPlugin, JobError
from trainers.protocol import WEIGHTS_FILE
from trainers.publication import published_descriptor
from trainers.registry import TRAINERS, plugin_sources
from trainers.strict import suggest
from trainers.tensor_files import read_about

OUR_PACKAGES = "traindock", "trainers", "workers", "app"


@dataclass(frozen=True)
class Plugin:
    files: list[str]
    #: By name, as are the descriptors, which have the plugin's own config classes.
    publications: dict[str, str]
    descriptors: dict[str, Descriptor]


@cache
def load_plugin(source: str) -> Plugin:
    try:
        return _load(source)
    except BrokenPlugin:
        raise
    except SystemExit as error:
        fix = 'put what a script does under `if __name__ == "__main__":`'
        raise BrokenPlugin(f"it exits when imported, {own_code.explain(error)}; {fix}") from error
    except Exception as error:
        raise BrokenPlugin(_hidden(error, source) or own_code.explain(error)) from error


def _hidden(error: Exception, source: str) -> str | None:
    """Says so, if an import failed since it found our package and not the plugin's neighbour."""
    top = (error.name or "").partition(".")[0] if isinstance(error, ImportError) else ""
    for own in Path(source).parent / top, Path(source).parent / f"{top}.py":
        if top in ("trainers", "workers") and source.startswith("/") and own.exists():
            return f"traindock's own package {top!r} hides {own}; rename that"
    return None


def _load(source: str) -> Plugin:
    name, _, only = ("", "", "") if source.startswith("/") else source.partition(":")
    module = importlib.import_module(name) if name else _import_file(Path(source))
    if torch.cuda.is_initialized():
        raise BrokenPlugin("it uses the GPU when imported; move that into the trainer")
    files = _files_of(module, None if name else Path(source).parent)
    own_code.FILES.update(files)
    version = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()[:12]
    plugin = Plugin(files, {}, {})
    for trainer, attribute in _trainers_in(module, only).items():
        publication = publish(trainer, f"{module.__name__}:{attribute}", source, version)
        if publication.name in plugin.publications:
            raise BrokenPlugin(f"two of its trainers are named {publication.name!r}")
        plugin.descriptors[publication.name] = publication.descriptor(config_of(trainer))
        plugin.publications[publication.name] = publication.model_dump_json()
    if not plugin.descriptors:
        raise BrokenPlugin('it has no subclass of DatasetTrainer or Trainer that sets name = "…"')
    return plugin


def _trainers_in(module: ModuleType, only: str) -> dict[type[AnyTrainer], str]:
    """Those that it defines, so that it can subclass another plugin's; else those it imports."""
    named = {
        each: attribute
        for attribute, each in vars(module).items()
        if inspect.isclass(each) and issubclass(each, Trainer) and "name" in vars(each)
        if only in ("", attribute)
    }
    return {each: at for each, at in named.items() if each.__module__ == module.__name__} or named


def _import_file(file: Path) -> ModuleType:
    """As a script, it can import its neighbours. Its name hides no library, and no other plugin."""
    name = re.sub(r"\W", "_", f"plugin_{file.stem}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}")
    spec = importlib.util.spec_from_file_location(name, file)
    if not (file.is_file() and spec):
        raise BrokenPlugin(f"there is no Python file {file}")
    sys.path.insert(0, str(file.parent))
    own_code.FILES.add(str(file))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not by the loader, whose cache of bytecode misses a second edit within one second.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _files_of(module: ModuleType, folder: Path | None) -> list[str]:
    """The module's, and those that it has imported from its folder or else from its package."""
    files = [str(module.__file__)]
    for name, each in sorted(sys.modules.items()):
        top, file = name.partition(".")[0], str(getattr(each, "__dict__", {}).get("__file__"))
        beside = file.startswith((f"{folder}/{top}/", f"{folder}/{top}.py"))
        is_own = beside if folder else top == module.__name__.partition(".")[0]
        if is_own and top not in OUR_PACKAGES and file.endswith(".py"):
            files.append(file)
    return list(dict.fromkeys(files))


def check_presets(plugin: Plugin) -> None:
    """Both as the job and as the API will see them. A preset may leave required keys to users."""
    for name, own in plugin.descriptors.items():
        for config in own.config, published_descriptor(plugin.publications[name]).config:
            for preset, values in own.presets.items():
                try:
                    config.model_validate(values)
                except ValidationError as error:
                    if any(each["msg"] != "Field required" for each in error.errors()):
                        found = problems(error, "config")
                        raise BrokenPlugin(f"{name}'s preset {preset!r}: {found}") from None


def scan(source: str) -> tuple[list[str], list[str]]:
    """A worker's errand: the plugin's files and its trainers' publications."""
    check_presets(plugin := load_plugin(source))
    return plugin.files, list(plugin.publications.values())


def write_sample(descriptor: Descriptor, folder: Path, samples: int) -> None:
    """Seeded, so that every machine makes the same."""
    descriptor = reloaded(descriptor)
    assert descriptor.write_sample
    seed_all(0)
    pkgutil.resolve_name(descriptor.write_sample)(folder, samples)


def reloaded(descriptor: Descriptor) -> Descriptor:
    """A plugin's descriptor as its source has it now; a built-in one as it is."""
    if not descriptor.source:
        return descriptor
    if found := load_plugin(descriptor.source).descriptors.get(descriptor.name):
        return found
    raise BrokenPlugin(f"{descriptor.source} no longer has the trainer {descriptor.name!r}")


def installed_trainer(name: str, files: Iterable[str | Path] = ()) -> Descriptor:
    """With no server: a built-in trainer, or one from these files or from an entry point."""
    known, broken = dict(TRAINERS), ""
    for source in [] if name in known else plugin_sources(files):
        try:
            known |= load_plugin(source).descriptors
        except BrokenPlugin as error:
            broken += f". {source} cannot be loaded: {error}"
        if name in known:
            break
    if name not in known:
        raise BrokenPlugin(f"there is no trainer {name!r}; {suggest(name, list(known))}{broken}")
    return known[name]


def _notice_changed_code(context: Context) -> None:
    task = context.task
    earlier = task.resume / WEIGHTS_FILE if task.resume else task.weights
    about = (read_about(earlier) if earlier else None) or {}
    if (was := about.get("plugin_version")) not in (None, now := task.descriptor.version):
        context.notice(
            f"the code of {task.descriptor.name} has changed since step {about['step']} was saved "
            f"(version {was} -> {now}); the job runs the new code"
        )


def plug_in(context: Context) -> None:
    """The first thing in a job's process, since loaders cannot be forked once CUDA has started."""
    if not context.task.descriptor.source:
        return
    task = context.task = replace(context.task, descriptor=reloaded(context.task.descriptor))
    try:
        context.config  # noqa: B018
    except ValidationError as error:
        raise JobError("bad_config", problems(error, "config")) from None
    _notice_changed_code(context)
    if task.kind in ("train", "evaluate") and issubclass(
        trainer := trainer_class(task.descriptor), DatasetTrainer
    ):
        loaders_of(trainer, context)
