"""What the server knows of a trainer without importing torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from trainers.config import Kind, TrainerConfig


@dataclass(frozen=True)
class Descriptor:
    name: str
    summary: str
    config: type[TrainerConfig]
    #: Recipes by name. `default` serves a job that names none; `tiny` and `small` must exist too.
    presets: Mapping[str, dict[str, Any]]
    #: The validation scores that choose the best checkpoint. Later ones break ties.
    best: Mapping[str, Literal["max", "min"]]
    #: The Trainer subclass, as `module:name`.
    trainer: str
    #: The accepted data layouts, in words.
    layouts: tuple[str, ...]
    #: A quick look at submission: raises DataError unless (kind, config, dataset) can work.
    check_dataset: Callable[[Kind, Any, Path | None], None]
    #: Fills (folder, samples) with generated data; as `module:name`.
    write_sample: str | None
    #: How many samples the `small` preset needs to learn from generated data.
    sample_size: int
    #: The one of `best` that stands for a job in lists, if not the first.
    headline: str | None = None
    #: What POST /predict takes. A prompt becomes `config.prompts`, as [{"text": …}].
    predicts_from: Literal["image", "prompt", "files"] | None = None
    #: The settings that an uploaded file or folder of published weights implies; None if they
    #: are not this trainer's. May raise DataError.
    recognise: Callable[[Path], dict[str, Any] | None] | None = None
    #: Whether the Trainer has `export`.
    exports: bool = False
    #: The Predictor that `traindock.load` gives, as `module:name`.
    predictor: str = "trainers.engine.predictor:FilePredictor"
    #: Lay convolutions' weights out channels last. That is faster, but breaks `Tensor.view`.
    channels_last: bool = True
    #: For a plugin: its file or entry point, and a digest of its code.
    source: str | None = None
    version: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Another process gets a plugin's config class by loading the plugin itself."""
        return vars(self) | ({"config": TrainerConfig} if self.source else {})
