"""Writing a model as ONNX, and proving that onnxruntime answers as PyTorch does."""

import json
import shutil
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from trainers.engine.batches import Batch
from trainers.engine.context import Context
from trainers.errors import JobError

if TYPE_CHECKING:
    from onnx import ModelProto

MODEL_FILE, ABOUT_FILE, EXAMPLE_FILE = "model.onnx", "model.json", "example.py"
FORMAT_VERSION = 1
OPSET = 18
TRACED_BATCH, CHECKED_BATCHES = 2, (1, 5)
#: Of an output's largest magnitude. Rounding in float32 stays well below it.
TOLERANCE = 1e-3
SMALLEST_SCALE = 1e-3
RULES = "A network must read sizes as x.shape[0], not len(x), and not branch on a tensor's values"

#: Is called with its inputs by name. Its outputs, by name too, have a row a sample.
Network = Callable[..., Mapping[str, Tensor]]


class Traceable(nn.Module):
    """The exporter wants a module that owns the weights, and takes and gives plain tuples."""

    def __init__(self, owner: nn.Module, network: Network, inputs: list[str]) -> None:
        super().__init__()
        self.owner, self._network, self._inputs = owner, network, inputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._network(**dict(zip(self._inputs, tensors, strict=True))).values())


def trace(
    owner: nn.Module, network: Network, inputs: Batch, varying: Mapping[str, list[int]] = {}
) -> "ModelProto":
    """An input's first size is the batch's, unless `varying` lists its axes of any size."""
    shapes = tuple(
        dict.fromkeys(varying[name], torch.export.Dim.AUTO) if name in varying else {0: "batch"}
        for name in inputs
    )
    try:
        # Its warnings are about torch's own insides.
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                Traceable(owner, network, list(inputs)).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=list(network(**inputs)),
                opset_version=OPSET,
                dynamic_shapes=(shapes,),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise JobError(
            "export_failed", f"torch cannot convert it: {cause:.300}. {RULES}"
        ) from error
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the worker's paths.
    return program.model_proto


@dataclass(frozen=True)
class Export:
    """What a trainer's `export` returns."""

    network: Network
    #: A few samples, a row each, to trace and to check the network with.
    inputs: Batch
    #: All that a user of the file must know, such as preprocessing and classes, as JSON.
    about: Mapping[str, Any] = field(default_factory=dict)
    #: A script that shows its use.
    example: Path | None = None
    #: For a network whose course depends on its data, which a trace cannot follow.
    convert: Callable[[nn.Module, Network, Batch], "ModelProto"] = trace

    def batch(self, size: int) -> Batch:
        return {name: rows[torch.arange(size) % len(rows)] for name, rows in self.inputs.items()}


def write_export(owner: nn.Module, export: Export, context: Context, folder: Path) -> float:
    """Returns the largest difference from PyTorch, as a share of its output's magnitude."""
    import onnx

    assert context.weights
    if not isinstance(export.inputs, Mapping) or not isinstance(
        export.network(**export.batch(TRACED_BATCH)), Mapping
    ):
        example = 'Export(lambda x: {"y": self(x)}, {"x": samples})'
        raise JobError("export_failed", f"name the inputs and the outputs, as in {example}")
    model = export.convert(owner, export.network, export.batch(TRACED_BATCH))
    about = {
        "format": FORMAT_VERSION,
        "trainer": context.task.descriptor.name,
        "step": context.weights.about.get("step"),
        **export.about,
    }
    described = json.dumps(about, ensure_ascii=False, indent=1)
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.helper.set_model_props(model, {"traindock": described})
    onnx.save(model, folder / MODEL_FILE)
    (folder / ABOUT_FILE).write_text(described, "utf-8")
    if export.example:
        shutil.copyfile(export.example, folder / EXAMPLE_FILE)
    context.begin("checking")
    return _compare(export, folder / MODEL_FILE, context)


def _compare(export: Export, file: Path, context: Context) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = context.task.threads
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    differences = []
    for size in CHECKED_BATCHES:
        context.advance()
        inputs = export.batch(size)
        wanted = export.network(**inputs)
        try:
            got = session.run(list(wanted), {name: each.numpy() for name, each in inputs.items()})
        except Exception as error:  # Its errors have no common type.
            raise _mismatch(size, f"onnxruntime fails: {error}") from error
        for (name, ours), theirs in zip(wanted.items(), got, strict=True):
            differences.append(_difference(name, ours.numpy(), theirs, size))
    return max(differences)


def _difference(name: str, ours: np.ndarray, theirs: np.ndarray, size: int) -> float:
    if ours.shape != theirs.shape:
        raise _mismatch(size, f"{name} has the shape {theirs.shape}, not {ours.shape}")
    is_float = np.issubdtype(ours.dtype, np.floating)
    gap = float(np.abs(ours.astype(float) - theirs).max())
    share = gap / max(float(np.abs(ours).max()), SMALLEST_SCALE)
    if not share <= TOLERANCE * is_float:
        raise _mismatch(size, f"{name} differs by up to {gap:.3g}")
    return share


def _mismatch(size: int, how: str) -> JobError:
    what = f"the ONNX model does not answer as PyTorch does: for a batch of {size}, {how}"
    return JobError("export_failed", f"{what}. {RULES}")
