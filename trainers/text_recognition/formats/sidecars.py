"""A text file for each image, beside it or in a folder of their own."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from trainers.files import plain, read_lines, walk_images
from trainers.text_recognition.formats.entries import Entry, Flaw

IMAGE_FOLDERS = {"img", "imgs", "image", "images"}
LABEL_FOLDERS = {"label", "labels", "gt", "txt", "annotations"}


def label_names(image: str) -> list[str]:
    """What an image's label file may be called. Tesseract's are `.gt.txt`."""
    stem = os.path.splitext(image)[0]
    return [f"{stem}.txt", f"{stem}.gt.txt", f"{image}.txt"]


def pair_up(images: Path, labels: Path) -> Iterator[tuple[str, str | None]]:
    """Each image's name, with the path of its label file if it has one."""

    @cache
    def listing(folder: str) -> dict[str, str]:
        """Paths by name and by plain name. One listing is far quicker than a look for each file."""
        paths = {}
        with suppress(FileNotFoundError), os.scandir(labels / folder) as entries:
            paths = {entry.name: entry.path for entry in entries if entry.is_file()}
        return {plain(name): path for name, path in paths.items()} | paths

    for image in walk_images(images):
        folder, _, name = image.rpartition("/")
        # Side by side, a folder below is a source of its own.
        if not folder or images != labels:
            paths = listing(folder)
            found = (paths.get(each) or paths.get(plain(each)) for each in label_names(name))
            yield image, next(filter(None, found), None)


def read_sidecars(pairs: list[tuple[str, str | None]]) -> Iterator[Entry | Flaw]:
    for number, (image, file) in enumerate(pairs, 1):
        if file is None:
            yield Flaw(number, "without a label file", image)
        else:
            yield number, [image], "\n".join(read_lines(Path(file)))
