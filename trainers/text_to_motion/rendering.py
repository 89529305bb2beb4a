"""A motion as a film of a stick figure, which the camera follows over a tiled floor."""

import math
import textwrap
from itertools import pairwise

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from trainers.engine.clips import Clip
from trainers.text_to_motion.skeletons import Skeleton

SIDE = 384
PAPER, GRID, SHADOW, TRAIL = (250, 250, 248), (208, 208, 205), (190, 190, 188), (120, 180, 120)
SPINE, LEFT, RIGHT = (50, 50, 55), (30, 110, 215), (230, 110, 20)
#: The camera looks from the figure's front and right as it starts, and a little from above.
YAW, PITCH = math.radians(50), math.radians(14)
#: In metres.
DISTANCE, EYE_LINE, VIEW_HEIGHT, FLOOR_RADIUS, TILE = 6.0, 1.0, 3.0, 3.0, 0.5
#: In seconds. The camera must not sway with the hips.
CAMERA_SMOOTHING = 0.3
SUBPIXEL_BITS = 4
CAPTION_COLUMNS, CAPTION_LINES = 48, 3

_BACK = np.array(
    [-math.sin(YAW) * math.cos(PITCH), math.sin(PITCH), math.cos(YAW) * math.cos(PITCH)]
)
_RIGHT = np.array([math.cos(YAW), 0, math.sin(YAW)])
_AXES = np.stack([_RIGHT, np.cross(_RIGHT, _BACK), -_BACK], axis=1)
_FLAT = np.array([1, 0, 1])


def render(joints: np.ndarray, skeleton: Skeleton, fps: float, caption: str) -> Clip:
    """joints: (frames, joints, xyz). The figure's left is blue, its right orange."""
    poses = _smoothed(joints.astype(np.float64) * skeleton.metres_per_unit, 1)
    poses[..., 1] -= np.median(poses[..., 1].min(axis=1))
    path = poses[:, 0] * _FLAT
    chains = {SPINE: (skeleton.spine,), LEFT: skeleton.left, RIGHT: skeleton.right}
    coloured = [
        (pair, c) for c, each in chains.items() for chain in each for pair in pairwise(chain)
    ]
    bones = np.array([pair for pair, _ in coloured])

    frames = np.repeat(_backdrop(caption)[None], len(poses), axis=0)
    for at, centre in enumerate(_smoothed(path, CAMERA_SMOOTHING * fps)):
        frame, pose = frames[at], poses[at] - centre
        trail = path[: at + 1] - centre
        _draw(frame, _floor(centre), GRID, 1)
        _draw(frame, trail[None, np.abs(trail).max(axis=1) <= FLOOR_RADIUS], TRAIL, 2)
        _draw(frame, pose[bones] * _FLAT, SHADOW, 3)
        for bone in np.argsort((pose[bones] @ _BACK).sum(axis=1)):
            _draw(frame, pose[bones[None, bone]], coloured[bone][1], 4)
        _draw(frame, pose[None, [skeleton.spine[-1]] * 2], SPINE, 20)
    return Clip(frames, fps)


def _smoothed(series: np.ndarray, sigma: float) -> np.ndarray:
    """Along the first axis."""
    offsets = np.arange(-math.ceil(3 * sigma), math.ceil(3 * sigma) + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    around = np.clip(np.arange(len(series)) + offsets[:, None], 0, len(series) - 1)
    return np.tensordot(weights / weights.sum(), series[around], axes=1)


def _backdrop(caption: str) -> np.ndarray:
    image = Image.new("RGB", (SIDE, SIDE), PAPER)
    text = textwrap.fill(caption, CAPTION_COLUMNS, max_lines=CAPTION_LINES, placeholder=" ...")
    ImageDraw.Draw(image).text((10, 8), text, SPINE, ImageFont.load_default(15))
    return np.asarray(image)


def _floor(centre: np.ndarray) -> np.ndarray:
    """The lines between the tiles of a square around the camera's target, relative to that."""
    marks = np.arange(-FLOOR_RADIUS, FLOOR_RADIUS, TILE)
    lines = np.zeros((2, len(marks), 2, 3))
    for side, (across, along) in enumerate([(0, 2), (2, 0)]):
        lines[side, :, :, across] = (marks + -centre[across] % TILE)[:, None]
        lines[side, :, :, along] = -FLOOR_RADIUS, FLOOR_RADIUS
    return lines.reshape(-1, 2, 3)


def _draw(frame: np.ndarray, lines: np.ndarray, colour: tuple[int, ...], thickness: int) -> None:
    """lines: (lines, points, xyz), relative to the camera's target on the floor."""
    seen = (lines - (0, EYE_LINE, 0)) @ _AXES
    nearness = DISTANCE / np.maximum(DISTANCE + seen[..., 2:], DISTANCE / 10)
    # An untrained model flings joints far away.
    pixels = np.clip(seen[..., :2] * nearness / VIEW_HEIGHT + 0.5, -4, 5) * SIDE
    points = (pixels * 2**SUBPIXEL_BITS).astype(np.int32, order="C")
    cv2.polylines(frame, list(points), False, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
