"""Finding the trainer that imports a published file or folder."""

from pathlib import Path
from typing import Any

from trainers.descriptor import Descriptor
from trainers.references import ITSELF
from trainers.registry import TRAINERS


def recognise(path: Path, name: str) -> tuple[Descriptor, dict[str, Any]] | None:
    """The trainer, and the settings that the files imply. `name` is how a config names them."""
    for descriptor in TRAINERS.values():
        if descriptor.recognise and (implied := descriptor.recognise(path)) is not None:
            return descriptor, {k: name if v == ITSELF else v for k, v in implied.items()}
    return None
