"""Seconds from a text recognition job's start to its first step, by the size of its data.

python -m benchmarks.text_data 10000 10000000
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import lmdb
import numpy as np
from PIL import Image

from trainers.cache import Cache
from trainers.engine.run import run
from trainers.protocol import Failed, Report, Task
from trainers.registry import TRAINERS

TEXT = TRAINERS["text_recognition"]
IMAGES_PER_FOLDER = 1000


def labels(count: int) -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, count + 12, np.uint8).tobytes()
    return (letters[at : at + 3 + at % 10] for at in range(count))


def write_lmdb(folder: Path, count: int, image: bytes) -> None:
    with lmdb.open(str(folder), 2**40, lock=False) as out, out.begin(write=True) as writing:
        cursor = writing.cursor()
        cursor.putmulti(((b"image-%09d" % (at + 1), image) for at in range(count)), append=True)
        numbered = enumerate(labels(count), 1)
        cursor.putmulti(((b"label-%09d" % at, label) for at, label in numbered), append=True)
        writing.put(b"num-samples", b"%d" % count)


def write_list(folder: Path, count: int, image: bytes) -> None:
    """All folders are links to one, which spares the disk."""
    (folder / "0").mkdir()
    for at in range(IMAGES_PER_FOLDER):
        (folder / f"0/{at}.png").write_bytes(image)
    for at in range(1, count // IMAGES_PER_FOLDER + 1):
        (folder / str(at)).symlink_to("0")
    with open(folder / "gt.txt", "wb") as out:
        for at, label in enumerate(labels(count)):
            out.write(b"%d/%d.png\t%b\n" % (*divmod(at, IMAGES_PER_FOLDER), label))


def time_start(dataset: Path, scratch: Path) -> tuple[float, float]:
    """The check at submission, and the job until it has made a step."""
    config = TEXT.config.model_validate(TEXT.presets["tiny"])

    def listen(report: Report) -> None:
        if isinstance(report, Failed):
            raise RuntimeError(report.message)

    began = time.perf_counter()
    TEXT.check_dataset("train", config, dataset)
    checked = time.perf_counter()
    folder, cache = Path(tempfile.mkdtemp(dir=scratch)), Cache(scratch / "cache")
    task = Task("train", TEXT, config.model_dump(mode="json"), dataset, folder, cache)
    run(task, listen, lambda _phase, step: step >= 1)
    return checked - began, time.perf_counter() - checked


def main(counts: list[int]) -> None:
    # The first, unreported size takes torch's imports.
    for number, count in enumerate([100, *counts]):
        for write in write_lmdb, write_list:
            with tempfile.TemporaryDirectory() as name:
                scratch, dataset = Path(name), Path(name, "dataset")
                dataset.mkdir()
                Image.new("L", (100, 32)).save(scratch / "crop.png")
                write(dataset, count, (scratch / "crop.png").read_bytes())
                (check, first), (_, again) = (time_start(dataset, scratch) for _ in range(2))
            if number:
                print(
                    f"{write.__name__.removeprefix('write_')} {count:>12,}  check {check:.3f}  "
                    f"first {first:.2f}  again {again:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]])
