"""A whole step replayed as one CUDA graph, which removes the cost of launching its kernels."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from contextvars import ContextVar

import torch

from trainers.engine.batches import Batch, moved

#: A step's micro-batches, each with the number of samples that every rank has of it.
Parts = list[tuple[tuple[int, ...], Batch]]

#: Plain steps before recording: they create optimizer state, compile, and show any sync.
WARMUP_STEPS = 3
MAX_GRAPHS = 16

#: Set during a step that is to become a graph, so that a loss can choose a form that never syncs.
GRAPHING = ContextVar("graphing", default=False)


class Graphed:
    """Runs `step` once for each call, plainly or as a graph recorded for that shape of batch."""

    def __init__(
        self, step: Callable[[Parts], None], device: torch.device, notice: Callable[[str], None]
    ) -> None:
        self._step, self._device, self._notice = step, device, notice
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Parts]] = {}
        self._seen: Counter[Hashable] = Counter()
        self._pool = torch.cuda.graph_pool_handle()
        self._usable = True

    def __call__(self, parts: Parts) -> None:
        token = GRAPHING.set(self._usable)
        try:
            self._run(parts)
        finally:
            GRAPHING.reset(token)

    def _run(self, parts: Parts) -> None:
        shape = tuple((n, *(tensor.shape for tensor in batch.values())) for n, batch in parts)
        if shape not in self._graphs:
            if not self._usable or len(self._graphs) >= MAX_GRAPHS:
                return self._step(parts)
            self._seen[shape] += 1
            if self._seen[shape] < WARMUP_STEPS:
                return self._step(parts)
            if self._seen[shape] == WARMUP_STEPS:
                return self._step_watching_for_syncs(parts)
            self._graphs[shape] = self._record(parts)
        graph, inputs = self._graphs[shape]
        for (_, fixed), (_, batch) in zip(inputs, parts, strict=True):
            for name, tensor in batch.items():
                fixed[name].copy_(tensor, non_blocking=True)
        return graph.replay()

    def _step_watching_for_syncs(self, parts: Parts) -> None:
        # A failed recording spoils the CUDA context, so find out beforehand.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self._step(parts)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        for warning in caught:
            if "called a synchronizing" in str(warning.message):
                self._usable = False
                where = f"{warning.filename}:{warning.lineno}"
                self._notice(f"CUDA graphs are off: the step waits for the GPU at {where}")
                break

    def _record(self, parts: Parts) -> tuple[torch.cuda.CUDAGraph, Parts]:
        inputs = [(samples, moved(batch, self._device)) for samples, batch in parts]
        graph = torch.cuda.CUDAGraph()
        # Loader threads pin memory meanwhile, which the default error mode forbids.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            self._step(inputs)
        return graph, inputs
