"""Random holes: a smooth blob for each video, which stands still or wanders."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

POINTS_PER_CURVE = 12
#: The shares of its canvas that a blob's control points span, across and down.
SPAN = np.array([0.775, 0.77])


def random_masks(
    frames: Sequence[int], height: int, width: int, rng: np.random.Generator
) -> np.ndarray:
    """(frames, height, width) uint8, 1 in the hole, for some of the frames of one video."""
    blob = _blob(height, width, rng)
    corners = _path(max(frames) + 1, height - blob.shape[0], width - blob.shape[1], rng)
    masks = np.zeros((len(frames), height, width), np.uint8)
    for mask, frame in zip(masks, frames, strict=True):
        top, left = corners[frame]
        mask[top : top + blob.shape[0], left : left + blob.shape[1]] = blob
    return masks


def _blob(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """A closed chain of cubic Bézier curves, filled and cropped."""
    canvas = np.array([rng.integers(side // 3, side) for side in (width, height)])
    curves, spread = rng.integers(6, 9), rng.integers(6, 9) / 10
    angles = np.linspace(0, 2 * math.pi, 3 * curves + 1)
    radii = rng.uniform(1 - spread, 1 + spread, len(angles))
    points = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    points[-1] = points[0]
    t = np.linspace(0, 1, POINTS_PER_CURVE)
    weights = np.stack([math.comb(3, i) * t**i * (1 - t) ** (3 - i) for i in range(4)], axis=1)
    outline = np.concatenate([weights @ points[at : at + 4] for at in range(0, 3 * curves, 3)])
    # Filling takes in the outline itself, which adds a pixel.
    outline *= (canvas * SPAN - 1) / (1.1 * np.ptp(points))
    pixels = (outline - outline.min(axis=0)).round().astype(np.int32)
    blob = np.zeros(pixels.max(axis=0)[::-1] + 1, np.uint8)
    cv2.fillPoly(blob, [pixels], (1,))
    return blob


def _path(
    frames: int, lowest: int, furthest: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """The blob's top and left in each frame."""
    top, left = int(rng.integers(lowest + 1)), int(rng.integers(furthest + 1))
    if rng.random() < 0.5:
        return [(top, left)] * frames
    speed, angle = rng.uniform(1, 3), rng.uniform(0, 2 * math.pi)
    corners = []
    for _ in range(frames):
        corners.append((top, left))
        wanted = top + int(speed * math.cos(angle)), left + int(speed * math.sin(angle))
        top, left = min(max(wanted[0], 0), lowest), min(max(wanted[1], 0), furthest)
        speed, angle = speed + rng.normal(0, 1.5), angle + rng.normal(0, 0.25)
        if (top, left) != wanted:
            speed, angle = abs(rng.normal(0, 1.5)), rng.uniform(0, 2 * math.pi)
    return corners
