"""Motion boundaries: the target of flow completion's edge loss."""

import cv2
import numpy as np

THRESHOLDS = 0.1, 0.2
#: OpenCV's Canny takes gradients as int16. After the blur none exceeds 2.2.
GRADIENT_SCALE = 14_000


def motion_edges(flows: np.ndarray) -> np.ndarray:
    """From (batch, time, 2, height, width) to Canny's edges of the speed, with one channel."""
    speeds = np.sqrt(np.square(flows, dtype=np.float32).sum(axis=2, keepdims=True))
    edges = np.zeros(speeds.shape, np.uint8)
    if (fastest := speeds.max()) >= 1:
        for index in np.ndindex(speeds.shape[:3]):
            edges[index] = _canny(speeds[index] / fastest)
    return edges


def _canny(image: np.ndarray) -> np.ndarray:
    blurred = cv2.GaussianBlur(image, (5, 5), 2)
    dx, dy = (
        cv2.Sobel(blurred, -1, x, 1 - x, scale=GRADIENT_SCALE, borderType=cv2.BORDER_REPLICATE)
        .round()
        .astype(np.int16)
        for x in (1, 0)
    )
    low, high = (GRADIENT_SCALE * threshold for threshold in THRESHOLDS)
    return cv2.Canny(dx, dy, low, high, L2gradient=True) > 0
