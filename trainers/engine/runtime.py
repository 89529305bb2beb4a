"""How a job uses its hardware. No choice is made by timing, so a later attempt can repeat it."""

import ctypes
import os
import platform
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from trainers.config import Precision, Timeline, TrainerConfig
from trainers.engine import ranks
from trainers.engine.compiling import has_triton
from trainers.engine.trainer import Trainer
from trainers.errors import JobError
from trainers.protocol import Task

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
#: Of a job's share of a GPU. The rest is for its CUDA context, which torch does not count.
FOR_TENSORS = 0.9
#: On a GPU, compiling takes about a minute and saves about ten milliseconds a step.
STEPS_THAT_REPAY_COMPILING = 5000


@dataclass(frozen=True)
class Runtime:
    device: str
    hardware: str
    torch_version: str
    threads: int
    precision: Precision
    compile: bool
    ranks: int = 1
    graphs: bool = False

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.precision)

    def __str__(self) -> str:
        return (
            f"{self.ranks} × " * (self.ranks > 1) + f"{self.device} ({self.hardware}), "
            f"{self.threads} threads, {self.precision}, "
            f"{'compiled' if self.compile else 'not compiled'}, "
            f"{'CUDA graphs, ' * self.graphs}torch {self.torch_version}"
        )


def autocast(device: str, precision: Precision) -> torch.autocast:
    return torch.autocast(device, DTYPES[precision], enabled=precision != "fp32")


def start_device(task: Task) -> None:
    torch.set_num_threads(task.threads)
    _keep_freed_memory()
    if task.device != "cuda":
        return
    if not torch.cuda.is_available():
        raise JobError(
            "no_gpu",
            f"the worker has a GPU, but torch {torch.__version__} cannot use it; install a build "
            'that fits the driver, or submit with "resources": {"device": "cpu"}',
        )
    torch.cuda.init()
    if task.share < 1:
        torch.cuda.set_per_process_memory_fraction(task.share * FOR_TENSORS)
    torch.set_float32_matmul_precision("high")
    # A graph cannot be recorded if autograd still ties a parameter to the default stream.
    torch.cuda.set_stream(torch.cuda.Stream())


def _keep_freed_memory() -> None:
    """glibc hands large blocks back at once, and each step then pays page faults for them."""
    if "CS_GNU_LIBC_VERSION" in os.confstr_names:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(top_pad, 2**26)
        mallopt(mmap_threshold, 2**25)


def fast_paths(
    trainer: type[Trainer[Any, Any]], config: TrainerConfig, *, compiling_repays: bool
) -> tuple[bool, bool]:
    """Whether compilation and graphs are wanted."""
    allowed = not trainer.stays_plain(config)
    return (
        allowed and compiling_repays if config.compile == "auto" else config.compile,
        allowed and trainer.graphable if config.cuda_graphs == "auto" else config.cuda_graphs,
    )


def choose_runtime(task: Task, trainer: Trainer[Any, Any], timeline: Timeline) -> Runtime:
    config, on_gpu = trainer.config, task.device == "cuda"
    repays = on_gpu and timeline.total_steps >= STEPS_THAT_REPAY_COMPILING and has_triton()
    compiles, graphs = fast_paths(type(trainer), config, compiling_repays=repays)
    cpu = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    fastest: Precision = "bf16" if _has_bf16(on_gpu) else "fp32"
    return Runtime(
        device=task.device,
        hardware=torch.cuda.get_device_name() if on_gpu else cpu,
        torch_version=str(torch.__version__),
        threads=min(ranks.collect(task.threads)),
        ranks=ranks.count(),
        precision=fastest if config.precision == "auto" else config.precision,
        compile=compiles,
        graphs=graphs and on_gpu and ranks.count() == 1,
    )


def continue_runtime(
    fresh: Runtime, recorded: dict[str, Any], notice: Callable[[str], None]
) -> Runtime:
    """Repeat an earlier attempt's choices as far as this machine allows, and say what changed."""
    earlier = Runtime(**recorded)
    runtime = fresh
    if (fresh.device, fresh.hardware) == (earlier.device, earlier.hardware):
        runtime = replace(fresh, threads=min(fresh.threads, earlier.threads))
        if earlier.precision == "fp32":
            runtime = replace(runtime, precision="fp32")
    was = asdict(earlier)
    changes = [f"{k} {was[k]} -> {v}" for k, v in asdict(runtime).items() if v != was[k]]
    if changes:
        notice(
            f"resuming with the same state and batches, but other arithmetic: {', '.join(changes)}"
        )
    return runtime


def _has_bf16(on_gpu: bool) -> bool:
    """Emulated bf16 is slower than fp32."""
    if on_gpu:
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported())
