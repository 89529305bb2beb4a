"""A dataset's splits and statistics, as both trainers use them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from trainers.cache import cache_key
from trainers.config import Split
from trainers.engine.context import Context
from trainers.engine.splits import History
from trainers.engine.stamps import stamp
from trainers.engine.trainer import Facts
from trainers.errors import DataError
from trainers.files import inside, plain, write_json_lines
from trainers.protocol import Artifact
from trainers.text_to_motion.clips import CACHE_VERSION, MISSING, ClipFiles, Item, Skip, read_clips
from trainers.text_to_motion.config import MotionConfig
from trainers.text_to_motion.features import Scaling, map_array
from trainers.text_to_motion.layout import LISTS, Layout
from trainers.text_to_motion.skeletons import SKELETONS, WIDTHS, Skeleton

#: How many clips vote on the skeleton.
CLIPS_PROBED = 25
SKIPPED_FILE = "skipped.jsonl"


@dataclass(frozen=True)
class Motions:
    splits: dict[Split, list[Item]]
    #: mean, std, feat_bias, fps and the History.
    facts: Facts
    fingerprint: dict[str, str]


def read_motions(config: MotionConfig, context: Context) -> Motions:
    """All splits for training; for an evaluate job only the one that it scores."""
    reader = _Reader(config, context)
    try:
        splits = reader.splits()
    finally:
        reader.report_skips()
    for split, items in splits.items():
        reader.history.warn(split, [item.mark for item in items])
    context.report.splits = {split: len(items) for split, items in splits.items()}
    facts = reader.scaling(splits.get("train", [])).as_facts()
    facts |= {"feat_bias": config.feat_bias, "fps": reader.fps}
    facts |= reader.history.facts(item.mark for item in splits.get("train", []))
    return Motions(splits, facts, reader.fingerprint)


class _Reader:
    def __init__(self, config: MotionConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._layout = Layout.find(context.dataset)
        self._files = ClipFiles(self._layout)
        self._ids = {split: self._layout.ids(split) for split in LISTS}
        self._earlier = context.earlier_facts
        self._skeleton = self._find_skeleton()
        self._skips: list[dict[str, str]] = []
        self.fps = config.fps or self._skeleton.fps
        self.fingerprint: dict[str, str] = {}
        self.history = History(context)

    def _find_skeleton(self) -> Skeleton:
        found = (each for id in chain(*self._ids.values()) for each in self._files.of(id)[:1])
        arrays = (map_array(Path(file)) for file in islice(filter(stamp, found), CLIPS_PROBED))
        shapes = Counter(array.shape[1:] for array in arrays if array is not None)
        known = [SKELETONS[each[0]] for each, _ in shapes.most_common() if _is_frame(each)]
        if shapes and not known:
            raise DataError(f"a frame has the shape {next(iter(shapes))}, not {WIDTHS} features")
        trained = Scaling.of(self._earlier).skeleton if self._earlier else None
        if known and trained and known[0] != trained:
            raise DataError(
                f"the clips are laid out as {known[0].name}, the weights as {trained.name}"
            )
        # With no readable clip any will do: the report then says what is wrong with each.
        return next(iter([*known, *SKELETONS.values()]))

    def splits(self) -> dict[Split, list[Item]]:
        lists, wanted = self._layout.lists, list(LISTS)
        if self._context.task.kind == "evaluate":
            wanted = [self._config.split or ("test" if "test" in lists else "validation")]
        splits: dict[Split, list[Item]] = {
            split: self._read(split) for split in wanted if split in lists and split != "train"
        }
        holding_out = "validation" not in lists and self._config.validation_share > 0
        if "train" in wanted or (holding_out and "validation" in wanted):
            splits["train"] = self._read("train")
            if holding_out:
                splits["train"], splits["validation"] = self._hold_out(splits["train"])
        if wanted == ["validation"] and self.history.trained and splits.get("validation") == []:
            raise DataError(
                "the weights were trained on all of these clips; "
                "set config.split to train to score them all the same"
            )
        if not any(map(splits.get, wanted)):
            raise DataError(f"the dataset has no {wanted[0]} split; set config.split to one it has")
        return {split: splits[split] for split in wanted if splits.get(split)}

    def _read(self, split: Split) -> list[Item]:
        listed = Counter(self._ids[split])
        skips = [Skip(id, "repeated", "it is used once") for id, n in listed.items() if n > 1]
        ids = list(listed)
        if split == "train":
            ids, scored = self._without_scored(ids)
            skips += scored
        clips = read_clips(ids, self._files, self._skeleton, self.fps, self._context)
        source = self._context.report.source(self._layout.source(split))
        for skip in skips + clips.skips:
            source.skip(skip.reason, f"{skip.id}: {skip.detail}")
            self._skips.append({"source": source.name, **skip._asdict()})
        source.use(len(clips.items))
        if missing := [skip.id for skip in clips.skips if skip.reason == MISSING]:
            self._context.notice(
                f"{source.name}: {len(missing)} of {len(ids)} clips lack a file, "
                f"such as {missing[0]}; {SKIPPED_FILE} lists them"
            )
        self.fingerprint[split] = f"{len(clips.items)} items, {clips.digest}"
        return clips.items

    def _without_scored(self, ids: list[str]) -> tuple[list[str], list[Skip]]:
        scored = {_take(id): (s, id) for s in LISTS if s != "train" for id in self._ids[s]}
        kept = [id for id in ids if _take(id) not in scored]
        if "train" not in self._layout.lists:
            return kept, []
        if ids and not kept:
            self._context.notice("every training clip is also scored, so scores show only recall")
            return ids, []
        skips = []
        for id in ids:
            if found := scored.get(_take(id)):
                what = "it too" if found[1] == id else found[1]
                skips.append(Skip(id, "scored", f"{self._layout.source(found[0])} lists {what}"))
        return kept, skips

    def _hold_out(self, items: list[Item]) -> tuple[list[Item], list[Item]]:
        """A clip's parts and its mirrored copy `M<id>` stay on its side."""
        takes: dict[str, list[Item]] = {}
        for item in items:
            takes.setdefault(_take(item.id), []).append(item)
        marks = {take: [item.mark for item in takes[take]] for take in sorted(takes)}
        held = {item.id for take in self.history.hold_out(marks) for item in takes.get(take, [])}
        return (
            [item for item in items if item.id not in held],
            [item for item in items if item.id in held],
        )

    def report_skips(self) -> None:
        """All of them, where the data report has only examples."""
        if self._skips:
            file = self._context.task.folder / SKIPPED_FILE
            write_json_lines(file, self._skips)
            self._context.send(Artifact(SKIPPED_FILE, file))

    def scaling(self, training: list[Item]) -> Scaling:
        """Weights keep the scaling that they were trained with."""
        layout, skeleton, feat_bias = self._layout, self._skeleton, self._config.feat_bias
        if self._earlier.get("feat_bias") == feat_bias or not training:
            return Scaling.of(self._earlier)
        if layout.mean and layout.std:
            scaling = Scaling.read(layout.mean, layout.std)
            if scaling.skeleton != skeleton:
                raise DataError(
                    f"{layout.mean.name} is for {scaling.skeleton.name}, but the clips are laid "
                    f"out as {skeleton.name}; remove it and {layout.std.name} to have them computed"
                )
            return scaling.biased(feat_bias)
        self._context.notice(
            f"the dataset has no {'Std' if layout.mean else 'Mean'}.npy, "
            "so the mean and deviation are computed from the training clips"
        )
        return self._measured(training).biased(feat_bias)

    def _measured(self, training: list[Item]) -> Scaling:
        def motions() -> Iterator[np.ndarray]:
            for done, item in enumerate(training):
                self._context.advance(done, len(training))
                yield item.motion

        def build(folder: Path) -> None:
            scaling = Scaling.measure(motions(), self._skeleton)
            np.save(folder / "scaling.npy", [scaling.mean, scaling.std])

        ids = [item.id for item in training]
        key = cache_key("scaling", CACHE_VERSION, self.fingerprint["train"], ids)
        return Scaling(*np.load(self._context.cached(key, build) / "scaling.npy"))


def _take(id: str) -> str:
    """What a clip shares with its mirrored copy, and with any spelling that finds its file."""
    return plain(inside(id) or id).lstrip("m")


def _is_frame(shape: tuple[int, ...]) -> bool:
    return len(shape) == 1 and shape[0] in SKELETONS
