"""Generated videos, so that a first job needs no download: shapes drift over a panning scene."""

import math
import random
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw

WIDTH, HEIGHT = 144, 80
FEWEST_VIDEOS = 5
#: Frames of a video: fewer where there are too few samples, but enough for the `small` clips.
SHORTEST, LONGEST = 8, 24
FASTEST_PAN = 3
TEST_SHARE = 0.15


def write_sample(folder: Path, samples: int) -> None:
    """`samples` counts frames."""
    rng = random.Random(0)
    length = min(max(samples // 15, SHORTEST), LONGEST)
    videos = max(samples // length, FEWEST_VIDEOS)
    for number in range(videos):
        split = "test" if number < math.floor(videos * TEST_SHARE) or not number else "train"
        (video := folder / split / f"scene{number:03d}").mkdir(parents=True)
        for at, frame in enumerate(render_video(length, rng)):
            frame.save(video / f"{at:05d}.jpg", quality=92)


def render_video(length: int, rng: random.Random) -> Iterator[Image.Image]:
    margin = FASTEST_PAN * length
    scene = _scene(WIDTH + 2 * margin, HEIGHT + 2 * margin, rng)
    pan = rng.uniform(-FASTEST_PAN, FASTEST_PAN), rng.uniform(-FASTEST_PAN, FASTEST_PAN) / 2
    sprite = _scene(24, 24, rng)
    outline = Image.new("L", sprite.size)
    ImageDraw.Draw(outline).ellipse((0, 0, 23, 23), 255)
    start, end = ((rng.randrange(WIDTH - 24), rng.randrange(HEIGHT - 24)) for _ in range(2))
    for at in range(length):
        left, top = (margin + speed * at for speed in pan)
        box = left, top, left + WIDTH, top + HEIGHT
        frame = scene.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC, box)
        x, y = (a + (b - a) * at // LONGEST for a, b in zip(start, end, strict=True))
        frame.paste(sprite, (x, y), outline)
        yield frame


def _scene(width: int, height: int, rng: random.Random) -> Image.Image:
    """Clouds of colour with a finer grain on them, which gives flow something to hold."""

    def clouds(cell: int) -> Image.Image:
        size = width // cell + 2, height // cell + 2
        noise = Image.frombytes("RGB", size, rng.randbytes(3 * size[0] * size[1]))
        return noise.resize((width, height), Image.Resampling.BICUBIC)

    return Image.blend(clouds(28), clouds(5).convert("L").convert("RGB"), 0.3)
