"""How well a recipe follows captions on the Bandai Namco clips, and how long it trains.

python -m benchmarks.text_to_motion DATASET --out FOLDER [--config JSON] [--sampling JSON ...]

DATASET is in HumanML3D's layout, with an index.csv of each clip's `id`, `content` and `split`.
It trains `small` of both trainers, generates each test clip's first caption at its length, and
scores the test split. FOLDER keeps the films, and an evaluator that later runs use again.
"""

import argparse
import csv
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from trainers.cache import Cache
from trainers.config import Kind, overlay
from trainers.descriptor import Descriptor
from trainers.engine.run import run
from trainers.protocol import WEIGHTS_FILE, Finished, Report, Saved, Task
from trainers.text_to_motion.descriptor import MOTION_EVALUATOR, TEXT_TO_MOTION
from trainers.text_to_motion.features import joint_positions
from trainers.text_to_motion.skeletons import MAX_FRAMES

WRISTS = [20, 21]


class Jobs:
    def __init__(self, dataset: Path, out: Path, threads: int) -> None:
        self.dataset, self.out, self.threads = dataset, out, threads

    def run(
        self, descriptor: Descriptor, kind: Kind, changes: dict[str, Any], **fields: Any
    ) -> tuple[Path, list[Report]]:
        config = descriptor.config.model_validate(overlay(descriptor.presets["small"], changes))
        folder = Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=self.out))
        values, cache = config.model_dump(mode="json"), Cache(self.out / "cache")
        task = Task(
            kind, descriptor, values, self.dataset, folder, cache, "cpu", self.threads, **fields
        )
        reports: list[Report] = []
        began, cpu = time.perf_counter(), time.process_time()
        run(task, reports.append, lambda *_: False)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        if not isinstance(outcome := reports[-1], Finished):
            raise SystemExit(outcome)
        result = {k: round(v, 3) if isinstance(v, float) else v for k, v in outcome.result.items()}
        print(f"{descriptor.name} {kind}: {seconds:.0f} s ({cpu:.0f} CPU s), {folder}\n  {result}")
        return folder, reports

    def train(self, descriptor: Descriptor, changes: dict[str, Any]) -> Path:
        """Returns the best weights."""
        _, reports = self.run(descriptor, "train", changes)
        saves = {each.step: each for each in reports if isinstance(each, Saved)}
        return saves[saves[max(saves)].best_step or max(saves)].folder / WEIGHTS_FILE


class Actions:
    """Names a clip's action by the nearest mean of four measurements among the training clips."""

    def __init__(self, dataset: Path) -> None:
        with open(dataset / "index.csv") as index:
            rows = list(csv.DictReader(index))
        clips: dict[str, list[Any]] = {"train": [], "val": [], "test": []}
        for row in rows:
            # Raising and waving a hand count as one action.
            action = row["content"].replace("raise-up", "wave")
            features = np.load(dataset / f"new_joint_vecs/{row['id']}.npy")
            clips[row["split"]].append((row["id"], action, features))
        self.ids, self.truths, self.real = zip(*clips["test"], strict=True)
        _, actions, motions = zip(*clips["train"], strict=True)
        measured = np.array(list(map(self._measure, motions)))
        self._scale = measured.std(axis=0)
        self._means = {each: measured[np.equal(actions, each)].mean(axis=0) for each in actions}

    @staticmethod
    def _measure(features: np.ndarray) -> list[float]:
        heights = np.percentile(joint_positions(features)[:, WRISTS, 1], 90, axis=0)
        return [*heights, features[:, 2].mean(), features[:, 0].sum()]

    def name(self, features: np.ndarray) -> str:
        offsets = {k: (self._measure(features) - v) / self._scale for k, v in self._means.items()}
        return min(offsets, key=lambda action: np.square(offsets[action]).sum())

    def right(self, motions: Any) -> int:
        return sum(self.name(m) == truth for m, truth in zip(motions, self.truths, strict=True))


def shake(motions: Any) -> float:
    """In metres a frame squared. No score of the evaluator's shows jitter as plainly."""
    changes = (np.diff(joint_positions(features), 2, axis=0) for features in motions)
    return float(np.mean([np.linalg.norm(each, axis=-1).mean() for each in changes]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--config", type=json.loads, default={}, help="laid over the preset")
    parser.add_argument(
        "--sampling", type=json.loads, nargs="+", default=[{}], help="ways to score the one model"
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    jobs, actions = Jobs(options.dataset, options.out, options.threads), Actions(options.dataset)

    weights = jobs.train(TEXT_TO_MOTION, options.config)
    if not (evaluator := options.out / "evaluator.safetensors").exists():
        shutil.copy(jobs.train(MOTION_EVALUATOR, {}), evaluator)
    prompts = [
        {
            "text": (options.dataset / f"texts/{id}.txt").read_text().partition("#")[0],
            "length": min(len(real), MAX_FRAMES),
        }
        for id, real in zip(actions.ids, actions.real, strict=True)
    ]
    for sampling in options.sampling:
        config = options.config | sampling
        folder, _ = jobs.run(
            TEXT_TO_MOTION, "predict", config | {"prompts": prompts}, weights=weights
        )
        generated = [np.load(file) for file in sorted(folder.glob("outputs/*/features.npy"))]
        print(
            f"right actions with {sampling}: {actions.right(generated)} of {len(prompts)}; "
            f"of the real clips {actions.right(actions.real)}"
        )
        print(
            f"mean acceleration of joints: {shake(generated):.4f}; real {shake(actions.real):.4f}"
        )
        config |= {"evaluator": "small"}
        jobs.run(
            TEXT_TO_MOTION, "evaluate", config, weights=weights, references={"evaluator": evaluator}
        )


if __name__ == "__main__":
    main()
