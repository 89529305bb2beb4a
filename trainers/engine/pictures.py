"""Pictures as a Python program holds them: paths, PIL images and arrays."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeGuard

import numpy as np
from PIL import Image

from trainers.engine.images import Preprocessing, as_shown, open_image
from trainers.errors import DataError

PathLike = str | os.PathLike[str]
Picture = PathLike | Image.Image | np.ndarray
#: One, or any number.
Pictures = Picture | Iterable[Picture]


def is_path(given: object) -> TypeGuard[PathLike]:
    return isinstance(given, str | os.PathLike)


def is_one(given: Pictures) -> TypeGuard[Picture]:
    is_array = isinstance(given, np.ndarray) and given.ndim < 4
    return is_array or is_path(given) or isinstance(given, Image.Image)


def listed(given: Pictures) -> list[Picture]:
    return [given] if is_one(given) else list(given)  # type: ignore[arg-type]


def to_image(picture: Picture) -> Image.Image:
    """As a job would see it in a file. The caller's own is left as it is."""
    if is_path(picture):
        return open_image(os.path.expanduser(picture))
    if isinstance(picture, Image.Image):
        return as_shown(picture.copy())
    array = np.asarray(picture)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise DataError(
            "a picture is a path, a PIL image, or a uint8 array of (height, width) or "
            f"(height, width, RGB); this is {array.dtype} of {array.shape}"
        )
    return as_shown(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array))


def stacked(pictures: Iterable[Picture], preprocessing: Preprocessing) -> np.ndarray:
    return np.stack([preprocessing(to_image(picture)) for picture in pictures])


def place(picture: Picture, stem: Path) -> None:
    """Put it where a job's code finds it. A path may be of any file or folder."""
    if is_path(picture):
        source = Path(picture).expanduser()
        link = stem if source.is_dir() else stem.with_suffix(source.suffix)
        link.symlink_to(source.resolve(strict=True))
    else:
        to_image(picture).convert("RGB").save(stem.with_suffix(".png"), compress_level=1)
