"""torch.compile, where the machine can do it."""

import os
import shutil
import sysconfig
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from inspect import ismethod
from pathlib import Path
from typing import Any

import torch

from trainers.engine.context import Context

#: A network, or one of its methods.
Compilable = Callable[..., Any]

#: Versions of one function. All of torch's own modules, such as Sequential, count as one.
MOST_VERSIONS = 64


def compile_networks(networks: Sequence[Compilable], fixed_shapes: bool, context: Context) -> None:
    if not networks:
        return
    context.begin("compiling")
    folder = context.enter_context(context.task.cache.workspace("compiled"))
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
    try:
        # A missing compiler shows here, not halfway through a step.
        torch.compile(lambda x: x + 1)(torch.zeros(8, device=context.device))
    except Exception as error:
        context.notice(f"running without compilation: {str(error).strip().splitlines()[0]}")
        return
    # What cannot be compiled runs as it is, with the reason in the log.
    torch._dynamo.config.suppress_errors = True
    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch._functorch.config.backward_pass_autocast = "off"
    # The same dropout and augmentation as without compilation.
    torch._inductor.config.fallback_random = True
    # A new shape of batch can come at any step, and its wait must not pass for a stall.
    torch._dynamo.callback.on_compile_start(lambda _: context.begin("compiling"))
    compile_in_place(networks, fixed_shapes)


def compile_in_place(networks: Sequence[Compilable], fixed_shapes: bool) -> None:
    if fixed_shapes:
        torch._dynamo.config.recompile_limit = MOST_VERSIONS
    dynamic = False if fixed_shapes else None
    for each in networks:
        # Not Module.compile(), which passes over torch's own modules.
        owner, name = (each.__self__, each.__name__) if ismethod(each) else (each, "forward")
        setattr(owner, name, torch.compile(getattr(owner, name), dynamic=dynamic))


@cache
def has_triton() -> bool:
    """Whether Triton kernels can run here: Triton builds its launchers with a C compiler."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return bool(find_spec("triton") and compiler and headers.exists()) and (
        torch.cuda.get_device_capability() >= (7, 5)
    )
