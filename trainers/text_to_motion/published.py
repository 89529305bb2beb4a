"""Recognising the folder that MotionDiffuse writes for a run, without torch."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainers.errors import DataError
from trainers.files import Finder, is_clutter, read_lines
from trainers.references import ITSELF
from trainers.tensor_files import tensor_names
from trainers.text_to_motion.presets import PUBLISHED_MODEL

TELLING_NAMES = {"encoder", "temporal_decoder_blocks.0.sa_block.query.weight"}
#: The options that shape the network: our key for each, and its value where opt.txt has none.
COUNTS = {
    "num_layers": ("layers", 8),
    "latent_dim": ("width", 512),
    "diffusion_steps": ("diffusion_steps", 1000),
}
#: Upstream has no options for these.
FIXED = {
    "ff_width": 1024,
    "heads": 8,
    "text_width": 256,
    "text_ff_width": 2048,
    "text_layers": 4,
    "text_heads": 4,
}


@dataclass(frozen=True)
class Run:
    checkpoint: Path
    mean: Path
    std: Path
    options: dict[str, str]


def files_of(path: Path) -> list[Path]:
    """A file itself, or all that lie below a folder."""
    found = [path] if path.is_file() else []
    for parent, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not is_clutter(name)]
        found += [Path(parent, name) for name in names if not is_clutter(name)]
    return sorted(found)


def find_run(path: Path) -> Run | None:
    # In a folder, latest.tar sorts after ckpt_e000.tar and the like.
    newest = {file.parent: file for file in files_of(path) if file == path or file.suffix == ".tar"}
    checkpoints = [file for file in newest.values() if tensor_names(file) >= TELLING_NAMES]
    if not checkpoints:
        return None
    if len(checkpoints) > 1:
        runs = ", ".join(str(each.relative_to(path)) for each in checkpoints)
        raise DataError(f"there are several MotionDiffuse runs ({runs}); upload one at a time")
    folder, beside = checkpoints[0].parent.parent, ("meta/mean.npy", "meta/std.npy", "opt.txt")
    mean, std, options = files = [Path(Finder(folder)(name)) for name in beside]
    for name, file in zip(beside, files, strict=True):
        if not (folder.is_relative_to(path) and file.is_file()):
            raise DataError(
                f"the MotionDiffuse checkpoint comes without {name}; "
                "upload an archive of the folder that holds model/, meta/ and opt.txt"
            )
    pairs = (line.partition(":") for line in read_lines(options))
    return Run(checkpoints[0], mean, std, {k.strip().lower(): v.strip() for k, _, v in pairs})


def recognise(path: Path) -> dict[str, Any] | None:
    run = find_run(path)
    if run is None:
        return None
    settings = PUBLISHED_MODEL | FIXED | {"text_encoder": ITSELF}
    for name, (key, default) in COUNTS.items():
        value = run.options.get(name, str(default))
        if not value.isdecimal():
            raise DataError(f"opt.txt: {name} is {value!r}, but should be a whole number")
        settings[key] = int(value)
    no_eff = run.options.get("no_eff", "False")
    if no_eff.lower() not in ("true", "false"):
        raise DataError(f"opt.txt: no_eff is {no_eff!r}, but should be True or False")
    return settings | {"attention": "full" if no_eff.lower() == "true" else "linear"}
