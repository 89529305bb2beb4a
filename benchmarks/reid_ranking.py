"""Time and memory of scoring and re-ranking, on generated features of the benchmarks' sizes.

python -m benchmarks.reid_ranking [msmt17] [market1501-rerank] [--threads 1] [--device cuda]

Memory is the peak resident size of a whole new process, with torch and the features in it.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from trainers.reid.distances import Distances, SquaredEuclidean, chunks
from trainers.reid.metrics import Judge, Labels, Verdicts
from trainers.reid.reranking import Reranked

SIZE = 2048
#: Real features vary along few directions. With this much noise, mAP is like a trained model's.
DIRECTIONS, NOISE = 64, 1.2


@dataclass(frozen=True)
class Case:
    queries: int
    gallery: int
    identities: int
    cameras: int
    rerank: bool
    limit_gb: float


CASES = {
    "msmt17": Case(11_659, 82_161, 3060, 15, rerank=False, limit_gb=4),
    "market1501-rerank": Case(3368, 15_913, 750, 6, rerank=True, limit_gb=2),
}


def generate(case: Case, device: str) -> list[tuple[Tensor, Labels]]:
    """The queries and the gallery. As in real sets, some identities have far more images."""
    torch.manual_seed(0)
    with torch.device(device):
        centres, basis = torch.randn(case.identities, DIRECTIONS), torch.randn(DIRECTIONS, SIZE)
        frequencies = torch.empty(case.identities).log_normal_(0, 0.7)
        sets = []
        for images in case.queries, case.gallery:
            identities = frequencies.multinomial(images, replacement=True)
            features = (centres[identities] + NOISE * torch.randn(images, DIRECTIONS)) @ basis
            sets.append((features, Labels(identities, torch.randint(case.cameras, (images,)))))
    return sets


def measure(name: str, threads: int, device: str) -> bool:
    """Whether the case kept within its memory."""
    torch.set_num_threads(threads)
    case = CASES[name]
    (query, query_labels), (gallery, gallery_labels) = generate(case, device)
    began, cpu_began = time.perf_counter(), time.process_time()
    distances: Distances = (
        Reranked(query, gallery, 20, 6, 0.3) if case.rerank else SquaredEuclidean(query, gallery)
    )
    judge = Judge(query_labels, gallery_labels)
    parts = chunks(case.queries, case.gallery)
    scores = Verdicts.joined([judge(part, distances(part)) for part in parts]).scores()
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    if device == "cuda":
        peak_gb = torch.cuda.max_memory_allocated() / 1e9
    print(
        f"{name}: {case.queries:,} × {case.gallery:,} × {SIZE}  mAP {scores['mAP']:.3f}  "
        f"{seconds:.1f} s ({cpu_seconds:.1f} of CPU)  {peak_gb:.2f} GB of {case.limit_gb:g}",
        flush=True,
    )
    return peak_gb <= case.limit_gb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default all")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes:
        kept = [
            processes.submit(measure, name, options.threads, options.device).result()
            for name in options.cases or CASES
        ]
    sys.exit(0 if all(kept) else "a case took more memory than it may")


if __name__ == "__main__":
    main()
