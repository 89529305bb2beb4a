"""docTR's labels.json: an object from an image's name to its label."""

import re
from collections.abc import Iterator
from pathlib import Path

from trainers.errors import DataError
from trainers.files import read_json, read_start, shown
from trainers.text_recognition.formats.dialect import SUFFIX
from trainers.text_recognition.formats.entries import Entry, Flaw

START = re.compile(rf"""(?s)[^{{\[]*{{[^"']*["'][^"]+?{SUFFIX}["']\s*:\s*[^\s{{\[]""")


def is_label_object(file: Path) -> bool:
    return bool(START.match(read_start(file)))


def read_label_object(file: Path) -> Iterator[Entry | Flaw]:
    pairs = read_json(file, object_pairs_hook=tuple)
    if not isinstance(pairs, tuple):
        raise DataError(f'{shown(file)} should be a JSON object such as {{"1.png": "label"}}')
    for number, (name, label) in enumerate(pairs, 1):
        if isinstance(label, str):
            yield number, [name.strip()], label
        else:
            yield Flaw(number, "with a label that is not text", name)
