"""Generated videos, so that a first job needs no download: layers of a landscape glide past."""

import random
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

WIDTH, HEIGHT = 144, 80
FEWEST_VIDEOS = 5
#: Frames of a video: fewer where there are too few samples, but enough for the `small` clips.
SHORTEST, LONGEST = 8, 24
FASTEST_PAN = 3
LAYER_HEIGHTS = 10, 24
GRAIN = 4
TEST_SHARE = 0.15


def write_sample(folder: Path, samples: int) -> None:
    """`samples` counts frames."""
    rng = random.Random(0)
    length = min(max(samples // 15, SHORTEST), LONGEST)
    videos = max(samples // length, FEWEST_VIDEOS)
    for number in range(videos):
        split = "test" if number < max(1, int(videos * TEST_SHARE)) else "train"
        (video := folder / split / f"scene{number:03d}").mkdir(parents=True)
        for at, frame in enumerate(render_video(length, rng)):
            frame.save(video / f"{at:05d}.jpg", quality=92)


def render_video(length: int, rng: random.Random) -> Iterator[Image.Image]:
    """Layers run on behind a hole. The classical fill blurs them, and a network can do better."""
    margin, direction = FASTEST_PAN * length, rng.choice([-1, 1])
    layers, top = [], 0
    while top < HEIGHT:
        layer = _layer(WIDTH + 2 * margin, rng.randint(*LAYER_HEIGHTS), rng)
        layers.append((top, layer, direction * rng.uniform(0, FASTEST_PAN)))
        top += layer.height
    for at in range(length):
        frame = Image.new("RGB", (WIDTH, HEIGHT))
        for top, layer, speed in layers:
            box = margin + speed * at, 0, margin + speed * at + WIDTH, layer.height
            frame.paste(
                layer.resize((WIDTH, layer.height), Image.Resampling.BICUBIC, box), (0, top)
            )
        yield frame


def _layer(width: int, height: int, rng: random.Random) -> Image.Image:
    """One colour with a grain on it, which gives flow something to hold."""
    size = width // GRAIN + 2, height // GRAIN + 2
    noise = Image.frombytes("L", size, rng.randbytes(size[0] * size[1]))
    grain = noise.resize((width, height), Image.Resampling.BICUBIC).convert("RGB")
    return Image.blend(Image.new("RGB", grain.size, tuple(rng.randbytes(3))), grain, 0.25)
