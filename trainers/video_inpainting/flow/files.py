"""Middlebury's .flo files, and ProPainter's in half precision. A flow is (height, width, 2)."""

import struct
from pathlib import Path

import cv2
import numpy as np

from trainers.engine.images import check_size

HEADER = struct.Struct("<4sii")
MAGIC = b"PIEH"
#: Middlebury marks unknown flow with larger values.
LARGEST_FLOW = 65_000


def flow_names(first: str, second: str) -> tuple[str, str]:
    """Of the forward and the backward flow between two frames, from their files' stems."""
    return f"{first}_{second}_f.flo", f"{second}_{first}_b.flo"


def read_flow(file: Path) -> np.ndarray:
    with open(file, "rb") as opened:
        magic, width, height = HEADER.unpack(opened.read(HEADER.size).ljust(HEADER.size))
    if magic != MAGIC or min(width, height) < 1:
        raise ValueError("not a .flo file")
    check_size(width, height)
    value_bytes = (file.stat().st_size - HEADER.size) / (2 * width * height)
    if value_bytes not in (2, 4):
        raise ValueError(f"its length does not fit {width}×{height} pixels")
    flow = np.fromfile(file, f"<f{value_bytes:.0f}", offset=HEADER.size).astype(np.float32)
    if not (np.abs(flow) < LARGEST_FLOW).all():
        raise ValueError("it has unknown or infinite values")
    return flow.reshape(height, width, 2)


def write_flow(file: Path, flow: np.ndarray) -> None:
    height, width, _ = flow.shape
    file.write_bytes(HEADER.pack(MAGIC, width, height) + flow.astype("<f4").tobytes())


def resize_flow(flow: np.ndarray, width: int, height: int) -> np.ndarray:
    ratios = np.array([width / flow.shape[1], height / flow.shape[0]], np.float32)
    return cv2.resize(flow, (width, height)) * ratios
