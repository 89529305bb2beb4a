"""What the fast path changes: bf16, compilation and graphs beside plain fp32.

Gradients are those of the published networks after some training. Scores are those of the `small`
presets on generated data.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.machine import describe_machine
from benchmarks.workloads import FAST, FULL, LONG, SMALL, Workload, run
from trainers.engine.checkpoints import TensorFile
from trainers.engine.graphs import WARMUP_STEPS
from trainers.protocol import STATE_FILE, WEIGHTS_FILE, Finished
from trainers.registry import TRAINERS

PLAIN = {"compile": False, "cuda_graphs": False}
EXACT = PLAIN | {"precision": "fp32"}
#: The fast path, and its parts, so that a difference can be traced to one.
PATHS = {
    "fast": FAST,
    "bf16 alone": PLAIN,
    "with graphs": PLAIN | {"cuda_graphs": True},
    "compiled": PLAIN | {"compile": True},
}
#: Many layers start at zero, and pass no gradient back until they have been trained.
TRAINED_STEPS = 30
#: Adam then changes no weight, and keeps the last gradient as its first moment.
PROBE = {"name": "adam", "lr": 1e-30, "betas": [0, 0], "weight_decay": 0, "clip": None}


def compare_gradients(workload: Workload, folder: Path) -> str:
    weights = run(workload.task(folder, **LONG), TRAINED_STEPS).checkpoint().folder / WEIGHTS_FILE

    def probe(changes: dict[str, Any]) -> tuple[float, torch.Tensor]:
        task = workload.task(folder, **LONG, **changes, optimizer=PROBE, log_every=1)
        ran = run(replace(task, weights=weights), WARMUP_STEPS + 2)
        state = TensorFile.read(ran.checkpoint().folder / STATE_FILE).tensors
        moments = [state[name].flatten() for name in sorted(state) if name.endswith("/exp_avg")]
        return ran.series("train/loss")["train/loss"][-1][1], torch.cat(moments).double()

    exact_loss, exact = probe(EXACT)
    return "   ".join(
        f"{name}: loss {abs(loss / exact_loss - 1):6.2%}, "
        f"gradient {(gradient - exact).norm() / exact.norm():6.1%}"
        for name, (loss, gradient) in zip(PATHS, map(probe, PATHS.values()), strict=True)
    )


def compare_scores(workload: Workload, folder: Path) -> str:
    name = next(iter(TRAINERS[workload.trainer].best))
    with ThreadPoolExecutor() as pool:
        fast, exact = (
            ran.all(Finished)[0].result[f"test/{name}"]
            for ran in pool.map(run, (workload.task(folder, **c) for c in (FAST, EXACT)))
        )
    return f"test/{name}: fast {fast:.4f}, fp32 {exact:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradients", nargs="*", choices=FULL, default=list(FULL))
    parser.add_argument("--scores", nargs="*", choices=SMALL, default=list(SMALL))
    parser.add_argument("--together", type=int, default=1, help="comparisons made at a time")
    parser.add_argument("--folder", type=Path, help="keeps the data and the compiled code")
    arguments = parser.parse_args()
    print(describe_machine())
    cases = [(compare_scores, name, SMALL[name]) for name in arguments.scores]
    cases += [(compare_gradients, name, FULL[name]) for name in arguments.gradients]
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(arguments.together) as pool:
        folder = arguments.folder or Path(temporary)
        for _, _, workload in cases:
            workload.write_inputs(folder)
        names = {pool.submit(compare, workload, folder): name for compare, name, workload in cases}
        for line in as_completed(names):
            print(f"{names[line]:18}{line.exception() or line.result()}", flush=True)


if __name__ == "__main__":
    main()
