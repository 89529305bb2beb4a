"""A predict job's peak memory and speed, by the length of its video.

python -m benchmarks.video_inpainting 100 1000
"""

import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainers.cache import Cache
from trainers.config import Kind, overlay
from trainers.descriptor import Descriptor
from trainers.engine.clips import Clip
from trainers.engine.run import run
from trainers.protocol import WEIGHTS_FILE, Finished, Report, Task
from trainers.video_inpainting.descriptor import FLOW_COMPLETION, VIDEO_INPAINTING
from trainers.video_inpainting.media.blobs import random_masks
from trainers.video_inpainting.sample import render_video, write_sample

WIDTH, HEIGHT = 432, 240


def run_small(kind: Kind, trainer: Descriptor, dataset: Path, **fields: Any) -> Path:
    """Returns the weights of a training job's only step."""
    config = trainer.config.model_validate(overlay(trainer.presets["small"], {"steps": 1}))
    folder = Path(tempfile.mkdtemp(dir=dataset.parent))
    values, cache = config.model_dump(mode="json"), Cache(dataset.parent / "cache")
    reports: list[Report] = []
    run(
        Task(kind, trainer, values, dataset, folder, cache, **fields),
        reports.append,
        lambda *_: False,
    )
    assert isinstance(reports[-1], Finished), reports[-1]
    return folder / "checkpoints/1" / WEIGHTS_FILE


def write_footage(folder: Path, frames: int) -> None:
    folder.mkdir()
    shot = np.stack([each.resize((WIDTH, HEIGHT)) for each in render_video(25, random.Random(0))])
    there_and_back = np.concatenate([shot, shot[::-1]])
    Clip(np.resize(there_and_back, (frames, *shot.shape[1:])), 25).write(folder / "video.mp4")
    (mask,) = random_masks([0], HEIGHT, WIDTH, np.random.default_rng(0))
    Image.fromarray(mask * 255).save(folder / "mask.png")


def measure(footage: Path, weights: Path) -> tuple[float, float]:
    """Peak MiB and CPU seconds. It needs a process of its own."""
    began = time.process_time()
    run_small("predict", VIDEO_INPAINTING, footage, weights=weights)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, time.process_time() - began


def main(lengths: list[int]) -> None:
    forks = multiprocessing.get_context("forkserver")
    with (
        tempfile.TemporaryDirectory() as temporary,
        ProcessPoolExecutor(1, forks, max_tasks_per_child=1) as pool,
    ):
        # Started before this process grows, since a child's peak begins at its parent's.
        pool.submit(int).result()
        scenes = Path(temporary, "scenes")
        write_sample(scenes, 40)
        references = {"flow_completion": run_small("train", FLOW_COMPLETION, scenes)}
        weights = run_small("train", VIDEO_INPAINTING, scenes, references=references)
        for frames in lengths:
            write_footage(footage := Path(temporary, str(frames)), frames)
            peak, seconds = pool.submit(measure, footage, weights).result()
            print(f"{frames:6} frames  peak {peak:5.0f} MiB  {seconds / frames:.3f} CPU s a frame")


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [100, 1000])
