"""The million points that we and MLflow are both given."""

import random
from collections.abc import Iterator

POINTS = 10**6
#: The most that MLflow takes in one request.
BATCH = 1000
SPIKE, SPIKE_STEP = 99.0, 123_457


def batches() -> Iterator[list[tuple[int, float]]]:
    rng = random.Random(0)
    for start in range(0, POINTS, BATCH):
        yield [(s, SPIKE if s == SPIKE_STEP else rng.random()) for s in range(start, start + BATCH)]
