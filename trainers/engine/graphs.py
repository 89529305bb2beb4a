"""A whole step replayed as one CUDA graph, which removes the cost of launching its kernels."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from contextvars import ContextVar

import torch

from trainers.engine.batches import Parts
from trainers.engine.freezing import Frozen

#: Plain steps before recording: they create optimizer state, compile, and show any sync.
WARMUP_STEPS = 3
MAX_GRAPHS = 16
#: Of the job's GPU memory. A graph keeps its own, and validation or a new shape need as much again.
LARGEST_STEP = 0.45

#: Set during a step that is to become a graph, so that a loss can choose a form that never syncs.
GRAPHING = ContextVar("graphing", default=False)


class Graphed:
    """Runs `step` once for each call, plainly or as a graph recorded for that shape of batch."""

    def __init__(self, step: Callable[[Parts], None], notice: Callable[[str], None]) -> None:
        self._step, self._notice = step, notice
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
        shape = tuple((n, *((k, v.shape) for k, v in batch.items())) for n, batch in parts)
        if shape not in self._graphs:
            if not self._usable or len(self._graphs) >= MAX_GRAPHS:
                return self._step(parts)
            self._seen[shape] += 1
            if self._seen[shape] < WARMUP_STEPS:
                return self._step(parts)
            if self._seen[shape] == WARMUP_STEPS:
                return self._rehearse(parts)
            self._graphs[shape] = self._record(parts), parts
        graph, inputs = self._graphs[shape]
        for (_, fixed), (_, batch) in zip(inputs, parts, strict=True):
            for name, tensor in batch.items():
                fixed[name].copy_(tensor)
        return graph.replay()

    def _rehearse(self, parts: Parts) -> None:
        """A failed recording spoils the CUDA context, so find out beforehand."""
        torch.cuda.reset_peak_memory_stats()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self._step(parts)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        room = torch.cuda.mem_get_info()[1] * torch.cuda.get_per_process_memory_fraction()
        if wait := next((w for w in caught if "called a synchronizing" in str(w.message)), None):
            self._give_up(f"the step waits for the GPU at {wait.filename}:{wait.lineno}")
        elif frozen := next((w for w in caught if w.category is Frozen), None):
            self._give_up(str(frozen.message))
        elif (share := torch.cuda.max_memory_allocated() / room) > LARGEST_STEP:
            self._give_up(f"the step takes {share:.0%} of the GPU's memory")

    def _give_up(self, reason: str) -> None:
        self._usable = False
        self._notice(f"CUDA graphs are off: {reason}")

    def _record(self, parts: Parts) -> torch.cuda.CUDAGraph:
        torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        # Loader threads pin memory meanwhile, which the default error mode forbids.
        graph.capture_begin(self._pool, capture_error_mode="thread_local")
        self._step(parts)
        graph.capture_end()
        return graph
