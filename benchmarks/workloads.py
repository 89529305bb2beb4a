"""The training jobs that the benchmarks run, and the generated data for them."""

import pkgutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.machine import CORES
from trainers.cache import Cache
from trainers.config import overlay
from trainers.engine.isolated import Transcript, run_isolated
from trainers.protocol import WEIGHTS_FILE, Finished, Notice, Stopped, Task
from trainers.registry import TRAINERS
from trainers.text_to_motion.skeletons import MAX_FRAMES

DEVICE = "cuda" if torch.cuda.device_count() else "cpu"
#: The start of a long job, with nothing that interrupts its steps.
LONG = {"steps": 100_000, "evaluate_every": "100%", "preview_every": "100%"}
CAPTION_WORDS = 76


@dataclass(frozen=True)
class Workload:
    trainer: str
    preset: str
    #: How many steps are timed.
    steps: int
    changes: dict[str, Any] = field(default_factory=dict)

    def task(self, folder: Path, **changes: Any) -> Task:
        descriptor, offline = TRAINERS[self.trainer], OFFLINE.get(self.trainer, {})
        values = overlay(overlay(descriptor.presets[self.preset], offline | self.changes), changes)
        config = descriptor.config.model_validate(values)
        dataset, first_stage = self.dataset(folder), folder / "first_stage"
        return Task(
            "train",
            descriptor,
            config.model_dump(mode="json"),
            dataset,
            Path(tempfile.mkdtemp(dir=folder)) / "attempt",
            Cache(folder / "cache"),
            DEVICE,
            min(8, CORES),
            references=dict.fromkeys(self.changes.keys() & {"flow_completion"}, first_stage),
        )

    def dataset(self, folder: Path) -> Path:
        family = TRAINERS[self.trainer].write_sample.split(".")[1]
        return folder / (family + "_published" * (self.preset == "motiondiffuse"))

    def write_inputs(self, folder: Path) -> None:
        descriptor, dataset = TRAINERS[self.trainer], self.dataset(folder)
        if not dataset.exists():
            dataset.mkdir(parents=True)
            pkgutil.resolve_name(descriptor.write_sample)(dataset, descriptor.sample_size)
            if self.preset == "motiondiffuse":
                _lengthen(dataset)
        if "flow_completion" in self.changes and not (folder / "first_stage").exists():
            task = Workload("flow_completion", self.preset, 1).task(folder, **LONG, **ONE_CLIP)
            task = replace(task, config=task.config | {"compile": False})
            saved = run(task, steps=1).checkpoint()
            (folder / "first_stage").symlink_to(saved.folder / WEIGHTS_FILE)


def _lengthen(dataset: Path) -> None:
    """To HumanML3D's longest motions, and captions with as many tokens as CLIP gives."""
    for file in dataset.glob("new_joint_vecs/*.npy"):
        motion = np.load(file)
        np.save(file, np.resize(motion, (MAX_FRAMES, motion.shape[1])))
    for file in dataset.glob("texts/*.txt"):
        caption, rest = file.read_text().split("#", 1)
        file.write_text(f"{' '.join(np.resize(caption.split(), CAPTION_WORDS))}#{rest}")


OFFLINE: dict[str, dict[str, Any]] = {
    "reid": {"pretrained": None},
    "text_to_motion": {"text_encoder": None},
}
NETWORKS = "crnn", "grcnn", "fan", "sar", "dan", "satrn"
FAST = {"compile": True, "cuda_graphs": True}
ONE_CLIP = {"batch_size": 1, "flow": "dis"}
SECOND_STAGE = ONE_CLIP | {"flow_completion": "a"}

#: The published networks at their published sizes.
FULL = {
    **{
        name: Workload("text_recognition", f"toolbox_{name}", 300 if name == "crnn" else 60)
        for name in NETWORKS
    },
    "crnn_streamed": Workload("text_recognition", "toolbox_crnn", 300, {"cache_megabytes": 0}),
    "reid_256": Workload("reid", "open_reid_triplet", 60),
    "reid_64": Workload("reid", "open_reid_triplet", 150, {"batch_size": 64}),
    "motion": Workload("text_to_motion", "motiondiffuse", 60, {"batch_size": 128}),
    "motion_evaluator": Workload("motion_evaluator", "default", 100, {"movement_for": None}),
    "flow_completion": Workload("flow_completion", "propainter", 40, ONE_CLIP),
    "propainter": Workload("video_inpainting", "propainter", 30, SECOND_STAGE),
    "propainter_fast": Workload("video_inpainting", "propainter", 30, SECOND_STAGE | FAST),
}
#: Those that a CPU can train.
SMALL = {
    **{name: Workload("text_recognition", "small", 60, {"network": name}) for name in NETWORKS},
    "reid": Workload("reid", "small", 30),
    "motion": Workload("text_to_motion", "small", 100),
    "motion_evaluator": Workload("motion_evaluator", "small", 100, {"movement_for": None}),
    "flow_completion": Workload("flow_completion", "small", 30),
    "propainter": Workload("video_inpainting", "small", 30),
}


def run(task: Task, steps: int | None = None) -> Transcript:
    """In a new process, to its end or for some steps."""
    transcript = run_isolated(task, ("training", steps) if steps else None)
    for notice in transcript.all(Notice):
        print(f"  {task.descriptor.name}: {notice.message}")
    if not isinstance(transcript.outcome, Stopped | Finished):
        raise RuntimeError(transcript.outcome)
    return transcript
