"""What the engine is asked to do, and what it reports back."""

import socket
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trainers.cache import Cache
from trainers.config import Kind
from trainers.descriptor import Descriptor

#: A checkpoint is a folder with these two files: the model, and all else that a resume needs.
WEIGHTS_FILE = "weights.safetensors"
STATE_FILE = "state.safetensors"
#: In the task's folder, the TensorBoard event file. It only ever grows.
BOARD_FILE = "events.out.tfevents"


@dataclass(frozen=True)
class Group:
    """How one process of a job on several devices finds the others."""

    rank: int
    size: int
    #: Where rank 0 listens, and for rank 0 that socket.
    host: str
    port: int
    listener: socket.socket | None
    #: This machine's network interface towards the others.
    interface: str
    secret: str


@dataclass(frozen=True)
class Task:
    kind: Kind
    descriptor: Descriptor
    config: dict[str, Any]
    dataset: Path | None
    #: An empty folder for this attempt alone. Reported files lie in it and belong to the listener.
    folder: Path
    cache: Cache
    device: str = "cpu"
    threads: int = 1
    #: Of a GPU's memory.
    share: float = 1
    group: Group | None = None
    #: What to score or predict with, or to start training from: a checkpoint's weights file,
    #: beside its state if that is wanted, or published files.
    weights: Path | None = None
    #: The jobs and models that the config names, by its key.
    references: dict[str, Path] = field(default_factory=dict)
    #: The checkpoint to carry on from, and the weights file of the best one that it names.
    #: Without those weights, the best is chosen anew.
    resume: Path | None = None
    best: Path | None = None

    def of_rank(self, group: Group, rank: int) -> "Task":
        """Only rank 0's reports and files count. No rank may exit before the attempt has ended."""
        if rank == 0:
            return replace(self, group=group)
        own = replace(group, rank=rank, listener=None)
        return replace(self, group=own, folder=self.folder / f"rank-{rank}")


@dataclass(frozen=True)
class Progress:
    phase: str
    step: int = 0
    total_steps: int | None = None
    steps_per_epoch: int | None = None
    epoch: float | None = None
    #: How much of a phase other than training is done, from 0 to 1.
    phase_done: float | None = None
    samples_per_second: float | None = None
    eta_seconds: float | None = None


@dataclass(frozen=True)
class Metrics:
    step: int
    time: float
    values: dict[str, float]


@dataclass(frozen=True)
class Notice:
    """Something that a person watching the job should know."""

    message: str


@dataclass(frozen=True)
class Artifact:
    path: str
    file: Path
    #: The step that it shows, if any; going back before that step drops it.
    step: int | None = None


@dataclass(frozen=True)
class Saved:
    step: int
    #: The last step whose reports will not come again: step - 1 if a validation was cut short.
    settled_step: int
    folder: Path
    checksums: dict[str, str]
    periodic: bool
    best_step: int | None
    best_scores: dict[str, float | str]


@dataclass(frozen=True)
class Finished:
    result: dict[str, float | str]
    metrics: Metrics | None = None
    artifacts: list[Artifact] = field(default_factory=list)
    #: `metrics` for TensorBoard. A file of its own, since an attempt that is lost at its very
    #: end is followed by one that reports them again, at a step that is not rewound.
    board: Path | None = None


@dataclass(frozen=True)
class Stopped:
    """The engine was asked to stop, and has saved what it can."""


@dataclass(frozen=True)
class Failed:
    code: str
    message: str


@dataclass(frozen=True)
class Died:
    """A process ended, or lost another rank, through no fault of the job's. It is retried."""

    message: str
    stalled: bool = False


Outcome = Finished | Stopped | Failed | Died
Report = Progress | Metrics | Notice | Artifact | Saved | Outcome
