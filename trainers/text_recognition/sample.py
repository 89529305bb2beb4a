"""Generated word images, so that a first job needs no download."""

import random
from itertools import cycle, islice
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

CONSONANTS, VOWELS = "bcdfghklmnprstvwz", "aeiou"
TEST_SHARE = 0.1


def write_sample(folder: Path, samples: int) -> None:
    """Invented words, each used once, so that no test word was seen in training."""
    rng = random.Random(0)
    fonts = [ImageFont.load_default(size) for size in range(20, 30)]
    words: dict[str, None] = {}
    while len(words) < samples:
        letters = islice(cycle(rng.sample([CONSONANTS, VOWELS], 2)), rng.randint(3, 7))
        words[("".join(map(rng.choice, letters)))] = None
    ordered, tested = rng.sample(list(words), samples), max(1, round(samples * TEST_SHARE))
    for split, chosen in ("test", ordered[:tested]), ("train", ordered[tested:]):
        (folder / split).mkdir()
        with open(folder / f"gt_{split}.txt", "w") as listing:
            for number, word in enumerate(chosen):
                name = f"{split}/{number:05d}.jpg"
                _render(word, rng.choice(fonts), rng).save(folder / name, quality=85)
                listing.write(f"{name}\t{word}\n")


def _render(
    word: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, rng: random.Random
) -> Image.Image:
    size = round(font.getlength(word)) + rng.randint(8, 16), 36
    paper, ink = rng.randint(170, 255), rng.randint(0, 90)
    image = Image.new("L", size, paper)
    centre = size[0] / 2 + rng.uniform(-2, 2), size[1] / 2 + rng.uniform(-2, 2)
    ImageDraw.Draw(image).text(centre, word, ink, font, anchor="mm")
    image = image.rotate(rng.uniform(-3, 3), Image.Resampling.BILINEAR, fillcolor=paper)
    grain = Image.frombytes("L", size, rng.randbytes(size[0] * size[1]))
    return Image.blend(image, grain, 0.12)
