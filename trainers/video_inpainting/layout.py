"""Which videos of a dataset serve which split, and where their masks and flows lie."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from trainers.config import Kind, Split
from trainers.errors import DataError
from trainers.files import (
    IMAGE_SUFFIXES,
    locate,
    plain,
    read_json,
    read_lines,
    require_dataset,
    shown,
    unwrap,
)
from trainers.video_inpainting.config import ClipConfig
from trainers.video_inpainting.footage import find_footage
from trainers.video_inpainting.listing import VIDEO_SUFFIXES, Folder, Video, walk

LAYOUTS = (
    "Video files, and folders of frames, at any depth: YouTube-VOS and DAVIS as they come.",
    "Splits: train.json and test.json, train.txt and val.txt, or folders train, valid and test.",
    "test_masks/<video>/ holds the holes that a video is scored on; by default they are random.",
    "For predict: one video file or folder of frames, with mask.png or a folder masks/.",
)
SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
TEST_MASKS = "test_masks"
#: DAVIS and YouTube-VOS keep their frames below a folder whose name starts so.
FRAMES_FOLDER = "jpegimages"
LONGEST_NAME = 300


@dataclass
class Layout:
    splits: dict[Split, list[Video]] = field(default_factory=lambda: defaultdict(list))
    #: By a video's name in plain form.
    masks: dict[str, Video] = field(default_factory=dict)
    flows: dict[str, list[Folder]] = field(default_factory=lambda: defaultdict(list))
    #: Videos that the lists leave out.
    unlisted: list[Video] = field(default_factory=list)
    #: Names in a list that no video has, each with its list.
    missing: list[str] = field(default_factory=list)


def check_dataset(kind: Kind, config: ClipConfig, dataset: Path | None) -> None:
    dataset = require_dataset(dataset)
    if kind == "predict":
        find_footage(dataset)
        return
    root = _video_root(dataset, config)
    if not any(_videos_in(folder) for folder in walk(root)):
        raise DataError(f"{root.name} holds no video file and no folder of frames")


def find_layout(dataset: Path, config: ClipConfig) -> Layout:
    check_dataset("train", config, dataset)
    root, wanted = unwrap(dataset), _video_root(dataset, config)
    layout = Layout()
    videos: list[Video] = []
    lists: dict[Split, list[Path]] = defaultdict(list)
    for folder in walk(root):
        layout.masks |= _test_masks_in(folder)
        if (root / folder.path).is_relative_to(wanted):
            videos += _videos_in(folder)
        if folder.having(".flo"):
            layout.flows[plain(folder.path.name)].append(folder)
        for name in folder.having(".json", ".txt"):
            if split := SPLITS.get(PurePath(name).stem.lower()):
                lists[split].append(root / folder.path / name)
    _assign(layout, videos, _best_lists(lists))
    return layout


def _video_root(dataset: Path, config: ClipConfig) -> Path:
    name = config.video_root
    return locate(dataset, name, "video_root") if name else unwrap(dataset)


def _videos_in(folder: Folder) -> list[Video]:
    return [] if folder.holds_masks else folder.video_files() + folder.sequences()[0]


def _test_masks_in(folder: Folder) -> dict[str, Video]:
    """A video's masks are a folder that has its name, or one image that has."""
    if plain(folder.path.name) == TEST_MASKS:
        images = folder.having(*IMAGE_SUFFIXES)
        return {plain(PurePath(n).stem): Video(folder.root, folder.path, (n,)) for n in images}
    if TEST_MASKS in map(plain, folder.path.parts):
        return {plain(folder.path.name): masks for masks in folder.sequences()[1]}
    return {}


def _best_lists(lists: dict[Split, list[Path]]) -> dict[Split, list[Path]]:
    """ProPainter's JSON lists, or else the text lists of DAVIS's newest edition."""
    for suffix in ".json", ".txt":
        best = {
            split: [file for file in files if _rank(file) == max(map(_rank, files))]
            for split, found in lists.items()
            if (files := [file for file in found if file.suffix.lower() == suffix])
        }
        if best:
            return best
    return {}


def _rank(file: Path) -> tuple[int, int]:
    year = int(file.parent.name) if re.fullmatch("[0-9]{4}", file.parent.name) else 0
    return year, -len(file.parts)


def _listed(
    layout: Layout, named: dict[str, list[Video]], lists: dict[Split, list[Path]]
) -> dict[str, Split]:
    places: dict[str, tuple[Split, Path]] = {}
    for split, file in ((split, file) for split, files in lists.items() for file in files):
        names = list(dict.fromkeys(_read_list(file, named)))
        if names and "train" not in lists and not named.keys() & names:
            # The videos that it means would be trained on.
            raise DataError(
                f"{shown(file)} names none of the videos: it begins with {names[0][:80]!r}, and "
                f"they are called like {next(iter(named))!r}; correct or remove it"
            )
        for name in names:
            if name not in named:
                layout.missing.append(f"{name!r} of {shown(file)}")
            elif places.setdefault(name, (split, file))[0] != split:
                raise DataError(
                    f"{name!r} is in both {shown(places[name][1])} and {shown(file)}; "
                    "remove it from one"
                )
    return {name: split for name, (split, _) in places.items()}


def _assign(layout: Layout, videos: list[Video], lists: dict[Split, list[Path]]) -> None:
    named: dict[str, list[Video]] = defaultdict(list)
    for video in videos:
        named[plain(video.name)].append(video)
    listed = _listed(layout, named, lists)
    for name, namesakes in named.items():
        copies = sum(FRAMES_FOLDER in str(video.path).lower() for video in namesakes) > 1
        if len(namesakes) > 1 and (copies or name in listed or name in layout.masks):
            raise DataError(
                f"both {namesakes[0]} and {namesakes[1]} are called {name!r}; "
                "set config.video_root to the folder that holds the videos to use",
                "config.video_root",
            )
    masked = layout.masks.keys() & named.keys()
    for video in videos:
        name = plain(video.name)
        chosen = listed.get(name) or _split_of(video.path.parent) or SPLITS.get(name)
        # Published protocols test on whatever has test masks, DAVIS's validation videos too.
        if name in masked and chosen != "train":
            chosen = "test"
        elif masked and chosen == "test":
            chosen = None
        elif name not in listed and chosen in (None, "train"):
            chosen = None if "train" in lists else "train"
        (layout.splits[chosen] if chosen else layout.unlisted).append(video)


def _split_of(folder: PurePath) -> Split | None:
    """A folder called test outranks training_data, and train_test_split names no split."""
    parts = [part.lower() for part in folder.parts]
    exact = [{SPLITS[part]} for part in parts if part in SPLITS]
    loose = [{SPLITS[w] for w in re.findall("[a-z]+", part) if w in SPLITS} for part in parts]
    named = [splits.pop() for splits in exact or loose if len(splits) == 1]
    return next((split for split in named if split != "train"), named[0] if named else None)


def _read_list(file: Path, known: dict[str, list[Video]]) -> Iterator[str]:
    """The names in plain form. An entry may be a video's or a frame's path, or end in a count."""
    for entry in _entries(file):
        name = plain(entry).strip().strip(",;").strip("\"'").strip()
        if name and name not in known:
            path = PurePath(name.replace("\\", "/"))
            # DAVIS 2016 lists "/JPEGImages/480p/bear/00000.jpg /Annotations/480p/bear/00000.png".
            guesses = path.stem if name.endswith(VIDEO_SUFFIXES) else path.name, path.parent.name
            uncounted = re.sub(r"[\"']?[\s,;:]+[0-9]+$", "", name[:LONGEST_NAME])
            name = next((guess for guess in (*guesses, uncounted) if guess in known), name)
        if name:
            yield name


def _entries(file: Path) -> list[str]:
    if file.suffix.lower() == ".txt":
        return list(read_lines(file))
    names = read_json(file)
    if not isinstance(names, dict | list) or not all(isinstance(name, str) for name in names):
        raise DataError(f'{shown(file)} should name videos, as in {{"bear": 82}} or ["bear"]')
    return list(names)
