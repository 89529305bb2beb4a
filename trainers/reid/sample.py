"""Drawn pedestrians seen by four cameras, so that a first job needs no download."""

import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageChops, ImageDraw

Colour = tuple[int, int, int]

SIZE = 64, 128
IMAGES_EACH = 8
#: Each camera tints its pictures, so colours alone do not match.
TINTS: list[Colour] = [(255, 255, 255), (255, 230, 200), (200, 220, 255), (195, 205, 190)]
SKINS: list[Colour] = [(240, 200, 170), (200, 150, 110), (120, 80, 55)]
HAIRS: list[Colour] = [(25, 20, 20), (110, 70, 35), (215, 185, 110), (170, 170, 170)]
TEST_SHARE = 1 / 3


@dataclass(frozen=True)
class Person:
    skin: Colour
    hair: Colour
    shirt: Colour
    trousers: Colour
    #: None for a plain shirt.
    stripes: Colour | None
    has_shorts: bool


def write_sample(folder: Path, samples: int) -> None:
    """In Market-1501's layout. No test identity is trained on."""
    rng = random.Random(0)
    identities = max(4, samples // IMAGES_EACH)
    tested = max(2, round(identities * TEST_SHARE))
    for name in "bounding_box_train", "query", "bounding_box_test":
        (folder / name).mkdir()
    for identity in range(1, identities + 1):
        person = Person(
            rng.choice(SKINS),
            rng.choice(HAIRS),
            _colour(rng),
            _colour(rng),
            rng.choice([None, _colour(rng)]),
            rng.random() < 0.3,
        )
        for shot in range(IMAGES_EACH):
            camera = (identity + shot) % len(TINTS)
            test_role = "query" if shot < 2 else "bounding_box_test"
            role = test_role if identity <= tested else "bounding_box_train"
            name = f"{identity:04d}_c{camera + 1}s1_{shot:06d}_00.jpg"
            _photograph(person, TINTS[camera], rng).save(folder / role / name, quality=85)


def _colour(rng: random.Random) -> Colour:
    return rng.randrange(20, 236), rng.randrange(20, 236), rng.randrange(20, 236)


def _photograph(person: Person, tint: Colour, rng: random.Random) -> Image.Image:
    # A few random pixels, enlarged, make a blurred street.
    street = bytes(rng.randrange(110, 160) for _ in range(3 * 5 * 3))
    image = Image.frombytes("RGB", (3, 5), street).resize(SIZE)
    pen = ImageDraw.Draw(image)
    x, y, scale = rng.uniform(26, 38), rng.uniform(2, 12), rng.uniform(0.85, 1.05)

    def at(*offsets: float) -> list[float]:
        return [(y if i % 2 else x) + scale * offset for i, offset in enumerate(offsets)]

    stride, swing = rng.uniform(0, 9), rng.uniform(0, 6)
    for side in -1, 1:
        hip, knee, foot = 6 * side, (6 + stride / 2) * side, (6 + stride) * side
        pen.line(at(knee, 84, foot, 110), person.skin if person.has_shorts else person.trousers, 9)
        pen.line(at(hip, 58, knee, 86), person.trousers, 11)
        pen.line(at(14 * side, 24, (16 + swing) * side, 58), person.shirt, 6)
    pen.rectangle(at(-12, 21, 12, 60), person.shirt)
    if person.stripes:
        for top in range(26, 58, 10):
            pen.rectangle(at(-12, top, 12, top + 3), person.stripes)
    is_leaving = rng.random() < 0.5
    pen.ellipse(at(-8, 2, 8, 21), person.hair if is_leaving else person.skin)
    pen.pieslice(at(-8, 0, 8, 18), 180, 360, person.hair)
    return ImageChops.multiply(image, Image.new("RGB", SIZE, tint))
