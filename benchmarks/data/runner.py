"""Preparation, evaluation and prediction of every family, beside plain PyTorch.

Each runs on a small generated input and on one a hundred times as large, in a new process that
has imported its libraries. Memory is that process's peak, without the peer's loader processes.
"""

import argparse
import gc
import multiprocessing
import pkgutil
import resource
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.data.motion import Motion
from benchmarks.data.peer import Peer
from benchmarks.data.reid import Reid
from benchmarks.data.text import Text
from benchmarks.data.video import Video
from benchmarks.machine import CORES, describe_machine
from benchmarks.workloads import DEVICE, OFFLINE
from trainers.cache import Cache
from trainers.config import Kind, overlay
from trainers.engine.isolated import Transcript
from trainers.engine.run import run
from trainers.engine.trainer import Scores
from trainers.errors import Interrupted
from trainers.protocol import WEIGHTS_FILE, Artifact, Failed, Finished, Report, Task
from trainers.registry import TRAINERS

FAMILIES: dict[str, type[Peer]] = {"text": Text, "reid": Reid, "motion": Motion, "video": Video}
SCALES = 1, 100
BRIEFLY = {"steps": 40, "evaluate_every": "100%", "preview_every": "100%", "compile": False}


@dataclass(frozen=True)
class Figures:
    seconds: float
    cpu_seconds: float
    megabytes: float
    gpu_megabytes: float
    score: float | str | None

    def __str__(self) -> str:
        gpu = f" +{self.gpu_megabytes:5.0f} GPU" if DEVICE == "cuda" else ""
        return f"{self.seconds:7.3f} s {self.cpu_seconds:6.2f} CPU {self.megabytes:5.0f} MB{gpu}"


def engine(task: Task, *, only_prepare: bool = False) -> Transcript:
    reports: list[Report] = []

    def listen(report: Report) -> None:
        if isinstance(report, Failed):
            raise RuntimeError(report.message)
        if only_prepare and isinstance(report, Artifact) and report.path == "data_report.json":
            raise Interrupted
        reports.append(report)

    run(task, listen, lambda *_: False)
    return Transcript(reports)


def ours(family: type[Peer], task: Task) -> Scores:
    outcome = engine(task, only_prepare=task.kind == "train").outcome
    result = outcome.result if isinstance(outcome, Finished) else {}
    return {name.removeprefix("test/"): value for name, value in result.items()}


def theirs(family: type[Peer], task: Task) -> Scores:
    return family(task).run()


def measure(who: Callable[[type[Peer], Task], Scores], family: type[Peer], task: Task) -> Figures:
    gc.freeze()  # As in a worker's job process.
    torch.zeros(1, device=DEVICE)
    began = time.perf_counter()
    scores = who(family, replace(task, folder=Path(tempfile.mkdtemp(dir=task.folder))))
    seconds = time.perf_counter() - began
    own, loaders = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return Figures(
        seconds,
        sum(each.ru_utime + each.ru_stime for each in (own, loaders)),
        own.ru_maxrss * 1024 / 1e6,
        torch.cuda.max_memory_allocated() / 1e6 if DEVICE == "cuda" else 0,
        scores.get(family.score),
    )


def train(task: Task) -> Path:
    folder = Path(tempfile.mkdtemp(dir=task.folder))
    return engine(replace(task, folder=folder)).checkpoint().folder / WEIGHTS_FILE


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(function, *arguments).result()


def tasks(
    family: type[Peer], preset: str, threads: int, folder: Path
) -> Iterator[tuple[str, Task]]:
    """In order: one that is done again finds the cache that the one before it left."""
    cache, datasets = Cache(folder / "cache"), {scale: folder / f"x{scale}" for scale in SCALES}

    def task(trainer: str, kind: Kind, dataset: Path, changes: Any, **fields: Any) -> Task:
        descriptor = TRAINERS[trainer]
        values = overlay(descriptor.presets[preset], OFFLINE.get(trainer, {}) | BRIEFLY | changes)
        config = descriptor.config.model_validate(values).model_dump(mode="json")
        return Task(kind, descriptor, config, dataset, folder, cache, DEVICE, threads, **fields)

    for scale, dataset in datasets.items():
        dataset.mkdir()
        pkgutil.resolve_name(TRAINERS[family.trainer_name].write_sample)(
            dataset, scale * family.samples
        )
        family.adapt(dataset)
    name, small = family.trainer_name, datasets[1]
    weights = in_new_process(train, task(name, "train", small, family.training))
    references = {
        key: in_new_process(train, task(trainer, "train", small, family.training))
        for key, trainer in family.helpers.items()
    }
    scoring = family.scoring | dict.fromkeys(references, "trained")
    for scale, dataset in datasets.items():
        preparing = task(name, "train", dataset, family.training)
        evaluating = task(
            name, "evaluate", dataset, scoring, weights=weights, references=references
        )
        for work, each in ("prepare", preparing), ("evaluate", evaluating):
            shutil.rmtree(cache.root)
            yield f"×{scale:<4}{work}", each
            yield f"×{scale:<4}{work} again", each
        inputs, asked = family.write_inputs(dataset, scale)
        predicting = task(name, "predict", inputs, family.scoring | asked, weights=weights)
        yield f"×{scale:<4}predict", predicting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--preset", choices=["tiny", "small", "default"], default="tiny")
    parser.add_argument("--threads", type=int, default=CORES)
    arguments = parser.parse_args()
    machine = describe_machine("numpy", "pillow", "av")
    print(f"{machine}; {arguments.preset}, {arguments.threads} threads")
    print(f"{'':27}{'traindock':^{len(str(Figures(0, 0, 0, 0, 0)))}}  | plain PyTorch")
    trainers = [TRAINERS[each.trainer_name].trainer.split(":")[0] for each in FAMILIES.values()]
    multiprocessing.set_forkserver_preload([__name__, *trainers, "torch._dynamo", "av"])
    for name in arguments.families:
        family = FAMILIES[name]
        with tempfile.TemporaryDirectory() as folder:
            for work, task in tasks(family, arguments.preset, arguments.threads, Path(folder)):
                own, peer = (in_new_process(measure, who, family, task) for who in (ours, theirs))
                scores = f"  {family.score} {own.score:.4f}, {peer.score:.4f}" if own.score else ""
                ratio = peer.seconds / own.seconds
                print(f"{name:7}{work:20}{own}  |{peer}  |{ratio:6.1f}×{scores}", flush=True)
