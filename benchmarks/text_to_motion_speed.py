"""Milliseconds a training step: the engine beside a plain loop around the same networks.

python -m benchmarks.text_to_motion_speed DATASET [--preset small] [--config JSON] [--device cuda]

The plain loop works as MotionDiffuse's does, but for its anomaly detection: in fp32, with the text
encoder run at every step, and with every clip padded to 196 frames.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from trainers.cache import Cache
from trainers.config import overlay
from trainers.engine.context import Context
from trainers.engine.model import build_trainer
from trainers.engine.run import run
from trainers.protocol import Failed, Metrics, Report, Task
from trainers.text_to_motion.descriptor import TEXT_TO_MOTION
from trainers.text_to_motion.losses import summed_error
from trainers.text_to_motion.networks import real_frames
from trainers.text_to_motion.skeletons import MAX_FRAMES
from trainers.text_to_motion.text.store import CaptionStore
from trainers.text_to_motion.trainer import TextToMotion

#: The first of these windows warms up, and the others are timed.
WINDOWS = 4


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def time_engine(task: Task, window: int) -> list[np.ndarray]:
    ends = []

    def listen(report: Report) -> None:
        if isinstance(report, Metrics) and "train/loss" in report.values:
            ends.append(clocks())
        elif isinstance(report, Failed):
            raise SystemExit(report.message)

    run(task, listen, lambda _, step: step >= WINDOWS * window)
    return ends


def time_plain_loop(task: Task, window: int) -> list[np.ndarray]:
    with Context(task, lambda _: None, lambda *_: False) as context:
        config, device = context.config, context.device
        prepared = TextToMotion.prepare(config, context)
        trainer, encoder = (
            build_trainer(config, prepared.facts, context),
            CaptionStore(context).encoder,
        )
    denoiser, diffusion, items = trainer.denoiser, trainer.diffusion, prepared.data.splits["train"]
    optimizer, rng, ends = (
        torch.optim.Adam(denoiser.parameters(), 2e-4),
        np.random.default_rng(0),
        [],
    )
    for step in range(1, WINDOWS * window + 1):
        drawn = [items[row] for row in rng.integers(len(items), size=config.batch_size)]
        windows = [item.window(MAX_FRAMES, rng.random()) for item in drawn]
        motion = torch.from_numpy(trainer.scaling.normalise(windows, MAX_FRAMES)).to(device)
        lengths = torch.tensor(list(map(len, windows)), device=device)
        with torch.no_grad():
            rows, pools = zip(
                *encoder([item.caption(rng.random()).text for item in drawn], device), strict=True
            )
        tokens = pad_sequence(rows, batch_first=True).to(device, torch.float32)
        real = real_frames(torch.tensor(list(map(len, rows)), device=device), tokens.shape[1])
        text = denoiser.read(tokens, torch.tensor(pools, device=device), real)
        level = torch.randint(diffusion.levels, lengths.shape, device=device)
        error = summed_error(
            denoiser, diffusion, motion, lengths, text, level, torch.randn_like(motion)
        )
        optimizer.zero_grad()
        (error / lengths.sum()).backward()
        torch.nn.utils.clip_grad_norm_(denoiser.parameters(), 0.5)
        optimizer.step()
        if step % window == 0:
            error.item()
            ends.append(clocks())
    return ends


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--preset", default="small", choices=TEXT_TO_MOTION.presets)
    parser.add_argument("--config", type=json.loads, default={}, help="laid over the preset")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--window", type=int, default=25, help="steps that are timed together")
    options = parser.parse_args()
    never = dict.fromkeys(
        ("evaluate_every", "preview_every", "checkpoint_every", "checkpoint_seconds"), 10**6
    )
    changes = options.config | never | {"log_every": options.window}
    config = TEXT_TO_MOTION.config.model_validate(
        overlay(TEXT_TO_MOTION.presets[options.preset], changes)
    )
    with tempfile.TemporaryDirectory() as scratch:
        values, folder = config.model_dump(mode="json"), Path(scratch)
        task = Task(
            "train", TEXT_TO_MOTION, values, options.dataset, folder, Cache(folder / "cache")
        )
        task = replace(task, device=options.device, threads=options.threads)
        for name, timed in ("engine", time_engine), ("plain loop", time_plain_loop):
            wall, cpu = (
                np.median(np.diff(timed(task, options.window), axis=0), axis=0) / options.window
            )
            print(f"{name}: {wall * 1000:.1f} ms a step ({cpu * 1000:.1f} CPU ms)")


if __name__ == "__main__":
    main()
