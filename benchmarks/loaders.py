"""Samples a second from DatasetTrainer's loaders, and from a DataLoader with as many workers.

python -m benchmarks.loaders [--workers 2] [--batches 60] [--repeats 3]
"""

import argparse
import io
import os
import statistics
import time
from contextlib import closing

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms import v2

from trainers.engine.batches import Draws, prefetch
from trainers.engine.loaders import Loaders
from trainers.engine.nesting import flatten
from trainers.engine.runtime import _keep_freed_memory
from trainers.engine.samples import read_samples, seeds_of

BATCH = 64


class Pictures:
    """One JPEG, decoded and augmented anew for each sample."""

    def __init__(self, stored, size):
        coarse = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
        Image.fromarray(coarse).resize(stored).save(file := io.BytesIO(), "jpeg", quality=90)
        self.jpeg = file.getvalue()
        varied = [v2.RandomResizedCrop(size), v2.RandomHorizontalFlip()]
        self.transform = v2.Compose([*varied, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def __getitem__(self, index):
        return self.transform(Image.open(io.BytesIO(self.jpeg))), index


class Rows:
    """So cheap that only the loader's own cost shows."""

    def __getitem__(self, index):
        return torch.randn(32), index


def ours(dataset, plan, workers):
    def make_batch(indices, seeds):
        return default_collate(read_samples(dataset, indices, seeds))

    def load(step):
        return flatten(loaders.fetch(plan[step], seeds_of(Draws(0, step, slice(0, BATCH)))))

    with closing(Loaders(lambda: (make_batch, None), workers, pin=False)) as loaders:
        loaders.opened(lambda: None)
        yield from prefetch(load, range(len(plan)), loaders.slots)


def torchs(dataset, plan, workers):
    for batch in DataLoader(dataset, batch_sampler=plan, num_workers=workers):
        yield dict(enumerate(batch))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=min(8, os.cpu_count()))
    parser.add_argument("--batches", type=int, default=60)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    _keep_freed_memory()  # As in a job, for both.
    for name, dataset, factor in [
        ("500×375 JPEG to 224", Pictures((500, 375), 224), 1),
        ("32×32 JPEG", Pictures((32, 32), 32), 5),
        ("32 numbers", Rows(), 50),
    ]:
        plan = np.arange(options.batches * factor * BATCH).reshape(-1, BATCH).tolist()
        rates = {ours: [], torchs: []}
        for loader in [ours, torchs] * options.repeats:
            began = time.perf_counter()
            for batch in loader(dataset, plan, options.workers):
                next(iter(batch.values())).sum()  # A step would read it too.
            rates[loader].append(len(plan) * BATCH / (time.perf_counter() - began))
        mine, theirs = map(statistics.median, rates.values())
        print(
            f"{name:22} traindock {mine:9,.0f}/s  DataLoader {theirs:9,.0f}/s  {mine / theirs:.2f}×"
        )


if __name__ == "__main__":
    main()
