"""Which sources of a dataset serve which split."""

import os
from dataclasses import dataclass, field
from itertools import product, takewhile
from pathlib import Path

from trainers.config import Kind, Split
from trainers.errors import DataError
from trainers.files import locate, require_dataset, require_images, unwrap
from trainers.text_recognition.config import SourceConfig, TextRecognitionConfig
from trainers.text_recognition.formats.dictionary import read_dictionary
from trainers.text_recognition.formats.lists import LabelList
from trainers.text_recognition.search import SPLIT_WORDS, Origin, Search, split_in

LAYOUTS = (
    "Label lists of `image path<TAB>label` lines, or with a space, comma or semicolon: gt.txt, "
    "PaddleOCR, EasyOCR's labels.csv, ICDAR, MJSynth, a spreadsheet saved as CSV.",
    "LMDB folders, nested too; docTR's labels.json with images/; a .txt file for each image.",
    "train, val or test in a file's or folder's name gives its split; the default is train.",
    "A dictionary such as dict.txt, with one character a line, gives the charset.",
    "For predict: any folder of images.",
)


@dataclass
class Layout:
    root: Path
    #: For each split, the origins of each source that the config names, or all as one group.
    splits: dict[Split, list[list[Origin]]] = field(default_factory=dict)
    #: Labels that were found, but serve no split.
    unused: list[Origin] = field(default_factory=list)

    def name(self, origin: Origin) -> str:
        name = os.path.relpath(origin.path, self.root)
        return self.root.name if name == "." else name

    def origins(self, split: Split) -> list[Origin]:
        return [origin for group in self.splits.get(split, []) for origin in group]


class Survey:
    """One look at a dataset. It reads names and the starts of files, so it is quick on any size."""

    def __init__(self, dataset: Path, config: TextRecognitionConfig) -> None:
        self._dataset, self._config = dataset, config
        self._root, self._search = unwrap(dataset), Search()

    def layout(self) -> Layout:
        """What the config names comes first; other splits are found by their names."""
        layout, config = Layout(self._root), self._config
        for split in SPLIT_WORDS:
            if named := config.sources(split):
                layout.splits[split] = [self._named(each, f"{split}_sources") for each in named]
                origins = layout.origins(split)
                if len(set(origins)) < len(origins):
                    raise DataError("a source is named twice", f"config.{split}_sources")
        wanted = [split for split in SPLIT_WORDS if config.sources(split) is None]
        if not wanted:
            return layout
        taken = {origin.path for split in layout.splits for origin in layout.origins(split)}
        by_split = self._by_split(list(self._search.origins(self._root)))
        if "train" not in by_split:
            by_split["train"] = by_split.pop(None, [])
        if "train" in wanted:
            layout.unused = [each for each in by_split.get(None, []) if each.path not in taken]
        for split in wanted:
            if found := [each for each in by_split.get(split, []) if each.path not in taken]:
                _refuse_rivals(found, split, layout)
                layout.splits[split] = [found]
        return layout

    def dictionary(self) -> str | None:
        """The characters of the dictionary that the config names, or else of the dataset's own."""
        named = self._config.dictionary
        if named:
            file = locate(self._dataset, named, "dictionary")
            if not file.is_file():
                raise DataError(f"{named!r} is not a file", "config.dictionary")
            return read_dictionary(file)
        if named is False or self._config.charset:
            return None
        found = self._search.dictionaries(self._root)
        if len(found) > 1:
            raise DataError(
                f"several files could be the dictionary ({', '.join(f.name for f in found)}); "
                "name one in config.dictionary",
                "config.dictionary",
            )
        return read_dictionary(found[0]) if found else None

    def _named(self, source: SourceConfig, key: str) -> list[Origin]:
        place = locate(self._dataset, source.path, key)
        images = locate(self._dataset, source.image_root, key) if source.image_root else None
        if place.is_file():
            return [Origin.of_file(place, images)]
        found = list(self._search.origins(place)) if place.is_dir() else []
        if not found:
            raise DataError(f"{source.path!r} holds no labels. {LAYOUTS[0]}", f"config.{key}")
        _refuse_rivals(found, key.removesuffix("_sources"), Layout(self._root))
        return [Origin.of_file(each.path, images) if each.is_file else each for each in found]

    def _by_split(self, origins: list[Origin]) -> dict[Split | None, list[Origin]]:
        """A file's own name decides, then the outermost folder that sets it apart from others.

        So training/MJ/MJ_test beside validation/ is for training, and train_data/val is not.
        """
        paths = [each.path.relative_to(self._root).parts for each in origins]
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))
        by_split: dict[Split | None, list[Origin]] = {}
        for origin, parts in zip(origins, paths, strict=True):
            own = [origin.path.stem] if origin.is_file else []
            names = [*own, *parts[shared:], *reversed(parts[:shared])]
            by_split.setdefault(next(filter(None, map(split_in, names)), None), []).append(origin)
        return by_split


def _refuse_rivals(origins: list[Origin], split: str, layout: Layout) -> None:
    """Sources in folders of their own are pooled. Two that share one may hold the same crops."""
    by_folder: dict[Path, list[Origin]] = {}
    for each in origins:
        by_folder.setdefault(each.path.parent if each.is_file else each.path, []).append(each)
    around = (
        (outer, inner)
        for folder, inners in by_folder.items()
        for above in (folder, *folder.parents)
        for outer, inner in product(by_folder.get(above, []), inners)
    )
    for pair in around:
        if pair[0] is not pair[1] and any(each.is_file for each in pair):
            raise DataError(
                f"several sources could be the {split} data ({', '.join(map(layout.name, pair))}); "
                f"name one or more in config.{split}_sources",
                f"config.{split}_sources",
            )


def check_dataset(kind: Kind, config: TextRecognitionConfig, dataset: Path | None) -> None:
    dataset = require_dataset(dataset)
    if kind == "predict":
        require_images(dataset)
        return
    survey = Survey(dataset, config)
    layout = survey.layout()
    require_labels(layout, kind)
    for split in layout.splits:
        for origin in layout.origins(split):
            if origin.kind == "list":
                LabelList(origin.path)
    if kind == "train":
        survey.dictionary()


def require_labels(layout: Layout, kind: Kind) -> None:
    if not layout.splits:
        raise DataError(f"unknown layout: the dataset holds no labels. {' '.join(LAYOUTS[:2])}")
    if kind == "train" and "train" not in layout.splits:
        raise DataError("the dataset holds no training data; name it in config.train_sources")
