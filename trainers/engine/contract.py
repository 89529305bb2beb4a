"""What the engine promises for every trainer, checked by running it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from trainers.cache import Cache
from trainers.config import overlay
from trainers.descriptor import Descriptor
from trainers.engine.checkpoints import TensorFile
from trainers.engine.isolated import StopAt, Transcript, run_isolated
from trainers.engine.plugins import write_sample
from trainers.protocol import (
    STATE_FILE,
    WEIGHTS_FILE,
    Died,
    Failed,
    Finished,
    Notice,
    Progress,
    Stopped,
    Task,
)

#: Laid over the `tiny` preset, whose dropout and augmentation should be on.
CONFIG = {"steps": 14, "accumulate": 2, "log_every": 4, "evaluate_every": 5, "checkpoint_every": 6}
SAMPLES = 120


class Broken(Exception):
    """A trainer breaks the contract."""


class Inexact(Broken):
    """It runs, but a resume changes its result."""


def contract_task(
    descriptor: Descriptor,
    folder: Path,
    changes: dict[str, Any] | None = None,
    dataset: Path | None = None,
) -> Task:
    """A short job in the empty `folder`, on the CPU; on generated data by default."""
    if dataset is None:
        (dataset := folder / "dataset").mkdir()
        write_sample(descriptor, dataset, SAMPLES)
    config = descriptor.config.model_validate(
        overlay(descriptor.presets["tiny"], CONFIG | {"patience": None} | (changes or {}))
    )
    descriptor.check_dataset("train", config, dataset)
    values = config.model_dump(mode="json")
    return Task("train", descriptor, values, dataset, folder / "job", Cache(folder / "cache"))


def check_trainer(
    descriptor: Descriptor, folder: Path, changes: dict[str, Any] | None = None, ranks: int = 1
) -> None:
    check_task(contract_task(descriptor, folder, changes), ranks)


def check_task(task: Task, ranks: int = 1) -> None:
    """Raises Broken, saying how."""
    folder, task = task.folder, replace(task, folder=task.folder / "unbroken")
    unbroken = _expect(Finished, run_isolated(task, ranks=ranks))

    if any("drifted apart" in notice.message for notice in unbroken.all(Notice)):
        raise Broken("the ranks' weights differ; change parameters only through `update`")

    per_epoch = unbroken.all(Progress)[-1].steps_per_epoch or 1
    mid_epoch = next((step for step in (7, 9) if step % per_epoch), 7)
    stops: list[StopAt] = [("training", mid_epoch)]
    if unbroken.series("validation/"):
        stops.append(("validating", 10))
    _compare(unbroken, run_with_pauses(replace(task, folder=folder / "paused"), stops, ranks))
    _check_evaluation(task, unbroken, folder / "evaluated")


def run_with_pauses(task: Task, stops: list[StopAt], ranks: int = 1) -> Transcript:
    """Each attempt runs in a new process, and resumes from the checkpoint of the one before."""
    so_far = Transcript([])
    for number, stop in enumerate([*stops, None]):
        attempt = replace(task, folder=task.folder / str(number))
        if so_far.reports:
            so_far = so_far.rewound()
            last = so_far.checkpoint()
            best = (
                so_far.checkpoint(last.best_step).folder / WEIGHTS_FILE if last.best_step else None
            )
            attempt = replace(attempt, resume=last.folder, best=best)
        ran = _expect(Stopped if stop else Finished, run_isolated(attempt, stop, ranks))
        so_far = Transcript(so_far.reports + ran.reports)
    return so_far


def _expect(outcome: type, transcript: Transcript) -> Transcript:
    if isinstance(transcript.outcome, Failed | Died):
        raise Broken(f"the job failed: {transcript.outcome.message}")
    if not isinstance(transcript.outcome, outcome):
        raise Broken(f"expected {outcome.__name__}, but the job ended with {transcript.outcome}")
    return transcript


def _result(transcript: Transcript) -> dict[str, float | str]:
    return transcript.all(Finished)[-1].result


def _compare(unbroken: Transcript, paused: Transcript) -> None:
    differing: list[str] = []
    for file in WEIGHTS_FILE, STATE_FILE:
        ours, theirs = (
            TensorFile.read(t.checkpoint().folder / file).tensors for t in (unbroken, paused)
        )
        differing += [n for n in ours if n not in theirs or not torch.equal(ours[n], theirs[n])]
    wanted, got = (t.series("train/", "validation/") for t in (unbroken, paused))
    series = [name for name in wanted | got if wanted.get(name) != got.get(name)]
    if differing := series + differing + ["the result"] * (_result(unbroken) != _result(paused)):
        raise Inexact(
            f"a paused and resumed job differs from an unbroken one in {', '.join(differing[:6])}"
        )


def _check_evaluation(task: Task, trained: Transcript, folder: Path) -> None:
    result = _result(trained)
    if len(result) == 1:  # Neither validation nor test data, so only best_step.
        return
    weights = trained.checkpoint(int(result["best_step"])).folder / WEIGHTS_FILE
    evaluation = replace(task, kind="evaluate", folder=folder, weights=weights)
    # On one device, whatever trained them.
    scores = _result(_expect(Finished, run_isolated(evaluation)))
    if differing := [name for name, value in scores.items() if result.get(name) != value]:
        raise Inexact(f"evaluating the saved weights gives another {', '.join(differing)}")
