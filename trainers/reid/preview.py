"""A picture of queries beside their nearest gallery images, marked right or wrong."""

from collections import Counter

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from trainers.reid.crops import Crops
from trainers.reid.data import Trial
from trainers.reid.distances import Distances

QUERIES, MATCHES = 8, 10
#: The gallery of a preview during training, which must cost little.
IDENTITIES, IMAGES_EACH = 16, 6
TILE_HEIGHT, FRAME, GAP, MARK = 128, 3, 4, 18
QUERY_COLOUR, RIGHT_COLOUR, WRONG_COLOUR = "#404040", "#009e73", "#d55e00"


def evenly(count: int, among: int) -> list[int]:
    places: list[int] = np.linspace(0, among - 1, min(count, among), dtype=int).tolist()
    return places


def excerpt(crops: Crops) -> Crops:
    """A few images of a few identities, the same ones every time."""
    identities = crops.identities()
    chosen = crops.of(identities[at] for at in evenly(IDENTITIES, len(identities)))
    labels, places = chosen.labels(), []
    for label, count in Counter(labels.tolist()).items():
        places += np.flatnonzero(labels == label)[evenly(IMAGES_EACH, count)].tolist()
    return chosen.pick(places)


def draw_matches(trial: Trial, distances: Distances, candidates: np.ndarray) -> Image.Image:
    """A row for each of some candidate queries. Images that scoring leaves out are left out."""
    rows = []
    for at in candidates[evenly(QUERIES, len(candidates))].tolist():
        query, here = trial.query.entries[at], slice(at, at + 1)
        row = [_tile(trial.query.read(here)[0], None)]
        for found in distances(here)[0].argsort(stable=True).tolist():
            entry = trial.gallery.entries[found]
            is_right = entry.identity == query.identity
            if not (is_right and entry.view == query.view):
                row.append(_tile(trial.gallery.read(slice(found, found + 1))[0], is_right))
            if len(row) > MATCHES:
                break
        rows.append(row)

    across, down = (side + GAP for side in rows[0][0].size)
    sheet = Image.new("RGB", (across * (1 + MATCHES) + 3 * GAP, down * len(rows) + GAP), "white")
    for y, row in enumerate(rows):
        for x, tile in enumerate(row):
            sheet.paste(tile, (GAP + across * x + 2 * GAP * (x > 0), GAP + down * y))
    return sheet


def _tile(pixels: np.ndarray, is_right: bool | None) -> Image.Image:
    """A match gets a tick or a cross too, for those who cannot tell the colours apart."""
    height, width, _ = pixels.shape
    colour = {None: QUERY_COLOUR, True: RIGHT_COLOUR, False: WRONG_COLOUR}[is_right]
    size = max(MARK, round(TILE_HEIGHT * width / height)), TILE_HEIGHT
    tile = ImageOps.expand(Image.fromarray(pixels).resize(size), FRAME, colour)
    if is_right is not None:
        pen = ImageDraw.Draw(tile)
        pen.rectangle((0, 0, MARK, MARK), colour)
        strokes = [(4, 9, 8, 13, 14, 4)] if is_right else [(4, 4, 14, 14), (4, 14, 14, 4)]
        for stroke in strokes:
            pen.line(stroke, "white", 2)
    return tile
