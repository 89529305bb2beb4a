"""Turning ProPainter's files into weights of our trainers."""

from pathlib import Path

from torch import Tensor

from trainers.engine.checkpoints import Weights
from trainers.engine.pretrained import read_tensors
from trainers.engine.trainer import Facts
from trainers.errors import JobError
from trainers.video_inpainting.published import find_parts

#: A constant that the published generator stores in every block.
UNUSED = "valid_ind_rolled"


def import_published(path: Path, optimizers: dict[str, str]) -> Weights:
    """`optimizers` maps the names in an opt_ file to the trainer's."""
    parts = find_parts(path)
    states = read_tensors(parts.pop("optimizers")) if "optimizers" in parts else {}
    if not parts:
        raise JobError("bad_weights", f"{path.name} holds none of ProPainter's networks")
    tensors = {
        f"{part}.{name.removeprefix('module.')}": tensor
        for part, file in parts.items()
        for name, tensor in read_tensors(file).items()
        if not name.endswith(UNUSED)
    }
    facts: Facts = {"flow_completer": None, "discriminator": "none"}
    if "flow_completer" in parts:
        facts["flow_completer"] = {"width_factor": 1, "start_from_fill": False}
    if "discriminator" in parts:
        frames_deep = tensors["discriminator.conv.0.weight_orig"].shape[2]
        facts["discriminator"] = "3d" if frames_deep > 1 else "2d"
    warm = {
        ours: _flat(states[theirs]["state"])
        for theirs, ours in optimizers.items()
        if theirs in states
    }
    return Weights(tensors, {"facts": facts}, warm)


def _flat(state: dict[int, dict[str, Tensor | int]]) -> dict[str, Tensor]:
    """Old versions of torch count steps in a Python number."""
    return {
        f"{index}/{key}": value if isinstance(value, Tensor) else Tensor([value])[0]
        for index, values in state.items()
        for key, value in values.items()
    }


def part_of(weights: Weights, name: str) -> dict[str, Tensor]:
    """The tensors of one network, under the trainer's names."""
    return {key: tensor for key, tensor in weights.tensors.items() if key.startswith(f"{name}.")}
