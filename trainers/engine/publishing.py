"""Reading what a plugin's trainer declares, and checking it."""

import inspect
from typing import Any, get_args

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import WithDefaultSchema

from trainers.config import TrainerConfig, overlay
from trainers.engine.model import AnyTrainer
from trainers.engine.trainer import Trainer
from trainers.errors import BrokenPlugin
from trainers.publication import Declared, Publication
from trainers.references import Reference
from trainers.registry import TRAINERS

#: For a plugin that does not say.
DEFAULT_LENGTH = {"epochs": 10}
TINY = {"steps": 20, "batch_size": 8, "log_every": 5, "evaluate_every": 10}


def config_of(trainer: type[AnyTrainer]) -> type[TrainerConfig]:
    """The one in `class Mine(DatasetTrainer[Config])`."""
    bases = (base for each in trainer.__mro__ for base in vars(each).get("__orig_bases__", ()))
    given = (each for base in bases for each in get_args(base) if inspect.isclass(each))
    return next((each for each in given if issubclass(each, TrainerConfig)), TrainerConfig)


class _WithAllDefaults(GenerateJsonSchema):
    def get_default_value(self, schema: WithDefaultSchema) -> Any:
        factory: Any = schema.get("default_factory")
        return factory() if factory else super().get_default_value(schema)


def publish(trainer: type[AnyTrainer], path: str, source: str, version: str) -> Publication:
    if missing := sorted(trainer.__abstractmethods__):
        raise BrokenPlugin(f"{trainer.__name__} must define {', '.join(missing)}")
    try:
        declared = Declared.model_validate(trainer, from_attributes=True)
    except ValidationError as error:
        raise BrokenPlugin(problems(error, trainer.__name__)) from None
    if declared.name in TRAINERS:
        raise BrokenPlugin(f"{declared.name!r} is a built-in trainer's name; choose another")
    config = config_of(trainer)
    if declared.predicts_from == "prompt" and "prompts" not in config.model_fields:
        raise BrokenPlugin(f"{trainer.__name__} predicts from a prompt; give its config `prompts`")
    has_length = config.model_fields["steps"].default or config.model_fields["epochs"].default
    default = overlay({} if has_length else DEFAULT_LENGTH, declared.presets.get("default", {}))
    presets = {"default": {}, "tiny": TINY, "small": {}} | declared.presets
    declared.presets = {name: overlay(default, values) for name, values in presets.items()}
    return Publication(
        **dict(declared),
        summary=inspect.cleandoc(trainer.__doc__ or "").partition("\n")[0],
        trainer=path,
        write_sample=f"{path}.write_sample" if hasattr(trainer, "write_sample") else None,
        source=source,
        version=version,
        config_schema=config.model_json_schema(schema_generator=_WithAllDefaults),
        references={
            key: marker
            for key, field in config.model_fields.items()
            for marker in field.metadata
            if isinstance(marker, Reference)
        },
        model_keys=config.model_keys,
        dataset_keys=config.dataset_keys,
        smallest_part=config.smallest_part,
        exports=trainer.export is not Trainer.export,
    )


def problems(error: ValidationError, under: str) -> str:
    return "; ".join(
        f"{'.'.join(map(str, (under, *each['loc'])))}: {each['msg']}" for each in error.errors()
    )
