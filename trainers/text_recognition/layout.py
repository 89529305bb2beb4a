"""Finding a dataset's label lists."""

import re
from pathlib import Path

from trainers.config import Kind, Split
from trainers.errors import DataError
from trainers.files import IMAGE_SUFFIXES, inside, is_clutter, unwrap, walk_images
from trainers.text_recognition.config import TextRecognitionConfig

LAYOUTS = (
    "Label lists (.txt or .tsv) of `image path<TAB>label` lines, with train, val or test in "
    "the file's name or its folder's; a lone list is all training data.",
    "For predict: any folder of images.",
)
SPLIT_WORDS: dict[Split, set[str]] = {
    "train": {"train", "training"},
    "validation": {"val", "valid", "validation", "dev", "eval"},
    "test": {"test", "testing"},
}
#: How much of a file is read to see whether it lists images.
SNIFF_BYTES = 64 * 1024


def find_lists(dataset: Path, config: TextRecognitionConfig) -> dict[Split, Path]:
    """Each split's list. Lists that the config names come first, then those named for a split."""
    root = unwrap(dataset)
    named = {split: _named_list(dataset, config, split) for split in SPLIT_WORDS}
    lists = {split: file for split, file in named.items() if file}
    candidates = [file for file in _candidates(root) if file not in lists.values()]
    by_split: dict[Split | None, list[Path]] = {}
    for file in candidates:
        by_split.setdefault(
            _split_in(file.stem) or _split_in(str(file.parent.relative_to(root))), []
        ).append(file)
    by_split.setdefault("train", by_split.get(None, []))
    for split in SPLIT_WORDS:
        found = by_split.get(split, [])
        if split in lists or not found:
            continue
        if len(found) > 1:
            names = ", ".join(str(file.relative_to(root)) for file in found)
            raise DataError(
                f"several files could be the {split} list ({names}); "
                f"name one in config.{split}_list",
                f"config.{split}_list",
            )
        lists[split] = found[0]
    return lists


def _named_list(dataset: Path, config: TextRecognitionConfig, split: Split) -> Path | None:
    name = getattr(config, f"{split}_list")
    if name is None:
        return None
    if relative := inside(name):
        for folder in unwrap(dataset), dataset:
            if (folder / relative).is_file():
                return folder / relative
    raise DataError(
        f"the dataset holds no file {name!r}; give a path relative to its folder",
        f"config.{split}_list",
    )


def _split_in(name: str) -> Split | None:
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    return next((split for split, known in SPLIT_WORDS.items() if words & known), None)


def _candidates(root: Path) -> list[Path]:
    entries = [entry for entry in root.iterdir() if not is_clutter(entry.name)]
    for folder in [entry for entry in entries if _split_in(entry.name) and entry.is_dir()]:
        entries += (entry for entry in folder.iterdir() if not is_clutter(entry.name))
    return sorted(e for e in entries if e.suffix.lower() in (".txt", ".tsv") and _lists_images(e))


def _lists_images(file: Path) -> bool:
    if not file.is_file():
        return False
    with open(file, "rb") as opened:
        # Without NULs, the ASCII of an extension reads the same in every Unicode encoding.
        start = opened.read(SNIFF_BYTES).replace(b"\0", b"").lower()
    return any(suffix.encode() in start for suffix in IMAGE_SUFFIXES) and b"\t" in start


def check_dataset(kind: Kind, config: TextRecognitionConfig, dataset: Path | None) -> None:
    if dataset is None:
        raise DataError("name a dataset: a registered name or an absolute path")
    if kind == "predict":
        if next(walk_images(dataset), None) is None:
            raise DataError(f"the dataset holds no images ({', '.join(IMAGE_SUFFIXES)})")
        return
    lists = find_lists(dataset, config)
    if not lists:
        raise DataError(f"unknown layout: the dataset holds no label list. {LAYOUTS[0]}")
    if kind == "train" and "train" not in lists:
        raise DataError("the dataset holds no training list; name one in config.train_list")
