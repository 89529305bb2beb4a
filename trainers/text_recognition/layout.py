"""Which sources of a dataset serve which split."""

import os
from dataclasses import dataclass, field
from itertools import combinations, takewhile
from pathlib import Path

from trainers.config import Kind, Split
from trainers.errors import DataError
from trainers.files import IMAGE_SUFFIXES, Finder, inside, unwrap, walk_images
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
            file = self._place(named, "dictionary")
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

    def _place(self, name: str, key: str) -> Path:
        if relative := inside(name):
            for folder in self._root, self._dataset:
                if (place := Path(Finder(folder)(relative))).exists():
                    return place if place.is_relative_to(self._root) else self._root
        raise DataError(
            f"the dataset holds no {name!r}; give a path relative to its folder", f"config.{key}"
        )

    def _named(self, source: SourceConfig, key: str) -> list[Origin]:
        place = self._place(source.path, key)
        images = self._place(source.image_root, key) if source.image_root else None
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

    def are_rivals(*pair: Origin) -> bool:
        one, other = (each.path.parent if each.is_file else each.path for each in pair)
        nested = one.is_relative_to(other) or other.is_relative_to(one)
        return nested and any(each.is_file for each in pair)

    if not any(each.is_file for each in origins):
        return
    for pair in combinations(origins, 2):
        if are_rivals(*pair):
            raise DataError(
                f"several sources could be the {split} data ({', '.join(map(layout.name, pair))}); "
                f"name one or more in config.{split}_sources",
                f"config.{split}_sources",
            )


def check_dataset(kind: Kind, config: TextRecognitionConfig, dataset: Path | None) -> None:
    if dataset is None:
        raise DataError("name a dataset: a registered name or an absolute path")
    if kind == "predict":
        if next(walk_images(dataset), None) is None:
            raise DataError(f"the dataset holds no images ({', '.join(IMAGE_SUFFIXES)})")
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
