"""Reading a label list."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trainers.engine.data_report import Source
from trainers.files import inside, read_lines


@dataclass(frozen=True, slots=True)
class Sample:
    #: Relative to the dataset.
    image: str
    label: str
    line: int


def read_list(file: Path, root: Path, source: Source) -> Iterator[Sample]:
    """The lines that name an existing image and give it a legible label."""
    beside = os.path.relpath(file.parent, root)
    for number, line in enumerate(read_lines(file), 1):
        if not line.strip():
            continue
        name, tab, label = line.lstrip(" ").partition("\t")
        label = unicodedata.normalize("NFC", label.strip())
        # Lists give paths from their own folder, or from the dataset's.
        places = [
            inside(os.path.join(folder, name.strip())) for folder in dict.fromkeys((beside, "."))
        ]
        image = next((p for p in places if p and os.path.isfile(f"{root}/{p}")), None)
        if not tab:
            reason = "without a tab between path and label"
        elif image is None:
            reason = "with no such image" if any(places) else "with a path outside the dataset"
        elif "\t" in label:
            reason = "with more than two columns"
        elif not label:
            reason = "with an empty label"
        elif "###" in label:
            reason = "marked illegible"
        else:
            yield Sample(image, label, number)
            continue
        source.skip(reason, f"{source.name} line {number}: {line[:120]!r}")
