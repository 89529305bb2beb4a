"""A plugin's trainer as JSON, for the processes that must not import it."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from trainers.config import Kind, TrainerConfig
from trainers.descriptor import Descriptor
from trainers.errors import DataError
from trainers.references import Reference
from trainers.schemas import config_class


class Declared(BaseModel):
    """The class attributes by which a trainer's author describes it."""

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")
    presets: dict[str, dict[str, Any]] = {}
    best: dict[str, Literal["max", "min"]] = Field({"loss": "min"}, min_length=1)
    layouts: tuple[str, ...] = ()
    predicts_from: Literal["image", "prompt", "files"] | None = None
    sample_size: int = Field(600, ge=1)
    channels_last: bool = False


class Publication(Declared):
    format: Literal[1] = 1
    summary: str
    trainer: str
    write_sample: str | None
    source: str
    version: str
    config_schema: dict[str, Any]
    references: dict[str, Reference]
    #: The config's class variables.
    model_keys: frozenset[str]
    dataset_keys: frozenset[str]
    smallest_part: int
    exports: bool = False

    def descriptor(self, config: type[TrainerConfig]) -> Descriptor:
        shared = {key: value for key, value in self if key in Descriptor.__dataclass_fields__}
        if prompted := self.predicts_from == "prompt":
            shared["predictor"] = "trainers.engine.predictor:PromptPredictor"
        check = partial(_require_dataset, prompted)
        return Descriptor(config=config, check_dataset=check, **shared)


@lru_cache(256)
def published_descriptor(text: str) -> Descriptor:
    """Its config class checks what the schema says. The plugin's own validators are not in it."""
    publication = Publication.model_validate_json(text)
    config = config_class(publication.config_schema, publication.references)
    config.model_keys, config.dataset_keys = publication.model_keys, publication.dataset_keys
    config.smallest_part = publication.smallest_part
    return publication.descriptor(config)


def _require_dataset(prompted: bool, kind: Kind, _config: Any, dataset: Path | None) -> None:
    if dataset is None and not (kind == "predict" and prompted):
        raise DataError(f"name the dataset to {kind} on")
