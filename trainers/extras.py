"""The optional libraries that an export needs."""

from functools import cache
from importlib.util import find_spec

INSTALL_ONNX = "pip install 'traindock[onnx]'"


@cache
def has_onnx() -> bool:
    return all(map(find_spec, ("onnx", "onnxruntime", "onnxscript")))
