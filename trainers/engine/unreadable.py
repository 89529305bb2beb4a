"""Telling a bad file from a bug in the code that reads it, and passing over a few such files."""

import logging
import threading
import traceback

from PIL.Image import Image

from trainers.config import Split
from trainers.engine import images
from trainers.engine.context import Context
from trainers.engine.data_report import EXAMPLES_KEPT
from trainers.errors import DataError

log = logging.getLogger(__name__)

#: More than both of these, in one split, point to a wrong path or a wrong reader.
MOST_SAMPLES, MOST_SHARE = 3, 0.05


class Unreadable(OSError):
    """Raise it in a Dataset's `__getitem__` to pass over a sample whose file is bad."""


def open_image(file: images.Picture) -> Image:
    """A picture as a viewer shows it. Raises Unreadable, with the file's name."""
    try:
        return images.open_image(file)
    except images.UNREADABLE as error:
        if is_disks_fault(error):
            raise
        raise Unreadable(f"{file}: {error}") from error


def is_disks_fault(error: Exception) -> bool:
    return getattr(error, "errno", None) in images.NOT_THE_FILES_FAULT


def is_files_fault(error: Exception) -> bool:
    """Only what is sure to recur, or a resume would differ: so not just any OSError."""
    *_, (origin, _) = traceback.walk_tb(error.__traceback__)
    from_pillow: bool = origin.f_globals.get("__name__", "").startswith("PIL.")
    undecodable = from_pillow and isinstance(error, OSError | SyntaxError)
    is_known = isinstance(error, Unreadable | FileNotFoundError)
    return is_known or (undecodable and not getattr(error, "errno", None))


class Tally:
    """The samples that an attempt has passed over."""

    def __init__(self, sizes: dict[Split, int], context: Context) -> None:
        self._sizes, self._context = sizes, context
        self._found: dict[Split, set[int]] = {split: set() for split in sizes}
        self._lock = threading.Lock()

    def add(self, split: Split, index: int, why: str) -> None:
        found, size = self._found[split], self._sizes[split]
        why = why.replace(f"{self._context.dataset}/", "")
        with self._lock:
            is_new = index not in found
            found.add(index)
            if len(found) > max(MOST_SAMPLES, MOST_SHARE * size):
                raise DataError(
                    f"{len(found)} of the {size} {split} samples cannot be read so far, too many "
                    f"to pass over; the last: {why}"
                )
            if is_new and len(found) <= EXAMPLES_KEPT:
                say = self._context.notice if len(found) == 1 else log.info
                say(f"passing over an unreadable {split} sample: {why}")
