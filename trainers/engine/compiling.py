"""torch.compile, where the machine can do it."""

import os
import shutil
import sysconfig
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn

from trainers.engine.context import Context


def compile_networks(networks: Sequence[nn.Module], context: Context) -> None:
    if not networks:
        return
    context.begin("compiling")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(context.task.cache.root / "compiled")
    try:
        # A missing compiler shows here, not halfway through a step.
        torch.compile(lambda x: x + 1)(torch.zeros(8, device=context.device))
    except Exception as error:
        context.notice(f"running without compilation: {str(error).strip().splitlines()[0]}")
        return
    for network in networks:
        network.compile()


@cache
def has_triton() -> bool:
    """Whether Triton kernels can run here: Triton builds its launchers with a C compiler."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return bool(find_spec("triton") and compiler and headers.exists()) and (
        torch.cuda.get_device_capability() >= (7, 5)
    )
