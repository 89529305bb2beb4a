"""Reading masks as users save them. In memory a mask is (height, width) bytes, 1 in the hole."""

from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from trainers.engine.images import load_image, upright
from trainers.errors import DataError
from trainers.video_inpainting.listing import Video
from trainers.video_inpainting.media.frames import blaming, film_frames, refuse_animation

LOSSY_FORMATS = "JPEG", "MPO", "WEBP"
#: Compression leaves less than this on an empty background.
NOISE_LEVEL = 24
#: No mask has more colours than this, and also more than this share of hole.
MOST_COLOURS, PHOTOGRAPH_SHARE = 1000, 0.75

#: Width, then height.
Size = tuple[int, int]


def read_masks(masks: Video) -> Iterator[np.ndarray]:
    if not masks.images:
        yield from map(_above_noise, film_frames(masks))
        return
    for number, file in enumerate(masks.files):
        with blaming(masks.shown(number)), load_image(file) as image:
            refuse_animation(image, masks.shown(number))
            if _is_photograph(image):
                raise DataError(
                    f"{masks.shown(number)} looks like a picture, not a mask; "
                    "paint the hole white on black, or on a transparent layer"
                )
            mask = _holes(upright(image), lossy=image.format in LOSSY_FORMATS)
        yield mask


def _is_photograph(image: Image.Image) -> bool:
    """Such as a thumbnail, or a frame that was painted on. Nearly all of it would be hole."""
    if image.mode not in ("RGB", "RGBA") or image.getcolors(MOST_COLOURS):
        return False
    rgba = np.asarray(image.convert("RGBA"))
    lit = (_brightest(rgba) > NOISE_LEVEL) & (rgba[..., 3] > 0)
    return bool(lit.mean() > PHOTOGRAPH_SHARE)


def _holes(image: Image.Image, *, lossy: bool) -> np.ndarray:
    """Whatever is not black; or, on a transparent layer, whatever was painted."""
    if image.mode.startswith(("I", "F")):
        return np.array(np.asarray(image) != 0, np.uint8)
    rgba = np.asarray(image.convert("RGBA"))
    painted = (rgba[..., 3] > 0).astype(np.uint8)
    coloured = _above_noise(rgba) if lossy else _brightest(rgba) > 0
    holes: np.ndarray = painted & coloured
    return holes if holes.any() or painted.all() else painted


def _brightest(pixels: np.ndarray) -> np.ndarray:
    brightest: np.ndarray = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    return brightest


def _above_noise(pixels: np.ndarray) -> np.ndarray:
    level = _brightest(pixels)
    # Ringing grows with the contrast. A third lets dark red (128) count beside white.
    return (level > max(NOISE_LEVEL, level.max() / 3)).astype(np.uint8)


def stretched(mask: np.ndarray, size: Size) -> np.ndarray:
    return np.array(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))


def covering(mask: np.ndarray, size: Size) -> np.ndarray:
    """A smaller mask whose hole covers all of this one's, however thin."""
    share = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return (share > 0).astype(np.uint8)


def dilated(mask: np.ndarray, pixels: int) -> np.ndarray:
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return cv2.dilate(mask, cross, iterations=pixels)
