"""Recognising ProPainter's files of weights, without torch."""

import re
from pathlib import Path
from typing import Any

from trainers.errors import DataError
from trainers.files import is_clutter, read_start
from trainers.tensor_files import tensor_names

#: A key that only such a file has.
SIGNS = {
    "generator": "transformers.transformer.0.attention.pool_layer.weight",
    "flow_completer": "edgeDetector.projection.0.weight",
    "discriminator": "conv.8.weight_orig",
    "optimizers": "optimG",
}
LATEST = "latest.ckpt"
_NUMBERED = re.compile(r"(?:gen|dis|opt)_([0-9]+)")
#: The published networks predict whole flows and frames, and copy pixels without blending.
_NETWORK = {"width_factor": 1, "start_from_fill": False}
_GENERATOR = _NETWORK | {"blocks": 8, "interpolation": "nearest"}


def find_parts(path: Path) -> dict[str, Path]:
    """The file of each part, in one file or in a folder. Of a training run, the latest step's."""
    files = [path] if path.is_file() else sorted(path.rglob("*"))
    files = [file for file in files if file.is_file() and not is_clutter(file.name)]
    parts: dict[str, Path] = {}
    for file in files:
        if _is_superseded(file, files):
            continue
        names = {name.removeprefix("module.") for name in tensor_names(file)}
        for part in (part for part, sign in SIGNS.items() if sign in names):
            if parts.setdefault(part, file) != file:
                raise DataError(
                    f"both {parts[part].name} and {file.name} hold the {part.replace('_', ' ')}; "
                    "upload one of them",
                    "weights",
                )
    return parts


def _is_superseded(file: Path, files: list[Path]) -> bool:
    if not (numbered := _NUMBERED.fullmatch(file.stem)):
        return False
    siblings = [_NUMBERED.fullmatch(each.stem) for each in files if each.parent == file.parent]
    steps = {int(match[1]) for match in siblings if match}
    if (latest := file.with_name(LATEST)) in files:
        steps = steps & set(map(int, re.findall("[0-9]+", read_start(latest))[-1:])) or steps
    return int(numbered[1]) != max(steps)


def recognise_inpainting(path: Path) -> dict[str, Any] | None:
    return dict(_GENERATOR) if find_parts(path).keys() & {"generator", "discriminator"} else None


def recognise_flow_completion(path: Path) -> dict[str, Any] | None:
    return (
        dict(_NETWORK) if find_parts(path).keys() - {"optimizers"} == {"flow_completer"} else None
    )
