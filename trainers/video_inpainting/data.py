"""A dataset's videos as shots to train and score on."""

import hashlib
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trainers.cache import cache_key
from trainers.config import Split
from trainers.engine.batches import cut
from trainers.engine.context import Context
from trainers.engine.splits import History
from trainers.engine.stamps import stamp, stamps
from trainers.engine.trainer import Facts, Prepared
from trainers.errors import DataError
from trainers.files import plain
from trainers.video_inpainting.config import LONGEST_SHOT, ClipConfig
from trainers.video_inpainting.flow.halving import StoredFlows
from trainers.video_inpainting.footage import check_mask_count
from trainers.video_inpainting.layout import Layout, find_layout
from trainers.video_inpainting.listing import Video
from trainers.video_inpainting.media.blobs import random_masks
from trainers.video_inpainting.media.masks import read_masks, stretched
from trainers.video_inpainting.store import ANTIALIASED, CACHE_VERSION, Store, Stored

MOST_HELD_OUT = 32


@dataclass(frozen=True)
class Shot:
    """A video, or a part of a long one."""

    stored: Stored
    frames: range
    #: The dataset's own holes to score on: one mask, or one for each frame of the video.
    masks: Video | None = None

    @property
    def pixels(self) -> np.ndarray:
        return self.stored.pixels[self.frames.start : self.frames.stop]

    @property
    def flows(self) -> StoredFlows:
        return self.stored.flows(self.frames)

    def holes(self) -> np.ndarray:
        """(frames, height, width). Random ones depend on the video's name alone."""
        height, width, first = self.stored.height, self.stored.width, self.frames.start
        if not self.masks:
            name = ascii(plain(self.stored.video.name)).encode()
            rng = np.random.default_rng((zlib.crc32(name), first))
            return random_masks(range(len(self.frames)), height, width, rng)
        masks = self.masks
        if len(masks.images) > 1:
            masks = replace(masks, images=masks.images[first : self.frames.stop])
        sized = np.stack([stretched(mask, (width, height)) for mask in read_masks(masks)])
        return np.broadcast_to(sized, (len(self.frames), height, width))


@dataclass(frozen=True)
class Data:
    splits: dict[str, list[Shot]]
    flow_source: str


def prepare_data(config: ClipConfig, context: Context) -> Prepared[Data]:
    layout, training = find_layout(context.dataset, config), context.task.kind == "train"
    _report_lists(layout, context)
    if training and not layout.splits["train"]:
        missing = "".join(f"; no video is called {name}" for name in layout.missing[:1])
        raise DataError(f"the dataset has no videos to train on{missing}")
    store = Store(config, layout, context)
    videos: dict[Split, list[Stored]] = {}
    fingerprint = {"flow": store.flow_source}
    about = context.weights.about if context.weights and not training else {}
    history = History(context)
    needed = {split: layout.splits[split] for split in _needed(layout, config, training)}
    for split, stored in store.fill(needed).items():
        fingerprint |= {f"{split} videos": _names(stored), f"{split} pixels": _pixels(stored)}
        unsplit = not layout.splits["test"] and not layout.splits["validation"]
        is_new = about.get("fingerprint", {}).get("train videos") != _names(stored)
        if not training and unsplit and is_new:
            split = config.split or "test"
            stored = stored if split == "train" else _unseen(stored, history.trained, context)
        elif split == "train":
            stored = _not_scored(stored, videos, context)
        videos[split] = _usable(stored, split, config, context)
    if "train" in videos and not layout.splits["validation"]:
        videos["train"], videos["validation"] = _divided(videos["train"], history)
    for split, stored in videos.items():
        history.warn(split, list(map(_mark, stored)))
    shots = {str(split): _shots(each, layout) for split, each in videos.items() if each}
    context.report.splits = {split: len(each) for split, each in shots.items()}
    if scored := [shot for shot in shots.get("test", []) if shot.masks]:
        fingerprint["test masks"] = _holes(scored, context)
    facts: Facts = {"flow_estimator": store.flow_source, ANTIALIASED: store.antialiased}
    if training:
        facts |= history.facts(map(_mark, videos["train"]))
    return Prepared(Data(shots, store.flow_source), facts, frozenset(shots), fingerprint)


def _needed(layout: Layout, config: ClipConfig, training: bool) -> list[Split]:
    """An evaluation prepares only the videos that it scores."""
    order: list[Split] = ["test", "validation", "train"]
    present = [split for split in order if layout.splits[split]]
    if training:
        return present
    if config.split and config.split in present:
        return [config.split]
    return [split for split in present if config.split is None or split == "train"][:1]


def _mark(stored: Stored) -> str:
    """The same at any image size, and in a copy of the dataset."""
    size, *_ = stamp(stored.video.files[0]) or (0,)
    return _combined([f"{stored.video.name!a} {stored.frames} {size}"])[:10]


def _unseen(videos: list[Stored], trained: set[str], context: Context) -> list[Stored]:
    unseen = [each for each in videos if _mark(each) not in trained]
    if not unseen:
        raise DataError(
            "the weights were trained on all of these videos; "
            "set config.split to train to score them all the same"
        )
    if seen := len(videos) - len(unseen):
        context.notice(f"videos not scored, because the weights were trained on them: {seen}")
    return unseen


def _not_scored(
    videos: list[Stored], others: dict[Split, list[Stored]], context: Context
) -> list[Stored]:
    """Without the copies of validation and test videos."""
    scored = {each.digest: each.video for split in others.values() for each in split}
    if copies := [each for each in videos if each.digest in scored]:
        source = context.report.source("copies of scored videos")
        for each in copies:
            source.skip("not trained on", f"{each.video} is {scored[each.digest]}")
        context.notice(f"copies of scored videos left out: {len(copies)}, first {copies[0].video}")
    return [each for each in videos if each.digest not in scored]


def _divided(pool: list[Stored], history: History) -> tuple[list[Stored], list[Stored]]:
    """To train and to validate on. Copies of a video stay together."""
    copies: dict[str, list[str]] = {}
    for each in pool:
        copies.setdefault(each.digest, []).append(_mark(each))
    held = history.hold_out(copies, MOST_HELD_OUT)
    return (
        [each for each in pool if each.digest not in held],
        [each for each in pool if each.digest in held],
    )


def _report_lists(layout: Layout, context: Context) -> None:
    if layout.missing or layout.unlisted:
        source = context.report.source("lists")
        source.used = sum(map(len, layout.splits.values()))
        for name in layout.missing:
            source.skip("listed but not found", name)
        for video in layout.unlisted:
            source.skip("in no split", str(video))
    if layout.missing:
        context.notice(f"listed videos not found: {len(layout.missing)}, first {layout.missing[0]}")


def _usable(
    videos: list[Stored], split: Split, config: ClipConfig, context: Context
) -> list[Stored]:
    """Training goes on without a bad video. A score without one would not be the dataset's."""
    source = context.report.source(f"{split} videos")
    shortest = config.clip_frames + 1 if split == "train" else 2
    usable, problems = [], []
    for each in videos:
        if each.error and split != "train":
            raise DataError(each.error)
        for stray in each.video.strays:
            source.skip("stray images", str(each.video.path / stray))
        if each.error or each.frames < shortest:
            short = f"{each.video} has {each.frames} of {shortest} frames needed"
            problems.append(each.error or short)
            source.skip("unreadable" if each.error else "too short", problems[-1])
        else:
            usable.append(each)
    source.use(len(usable))
    if problems:
        context.notice(f"{split} videos left out: {len(problems)}, first because {problems[0]}")
    return usable


def _shots(videos: list[Stored], layout: Layout) -> list[Shot]:
    shots = []
    for each in videos:
        if masks := layout.masks.get(plain(each.video.name)):
            check_mask_count(each.video, each.frames, masks, None)
        for part in cut(each.frames, math.ceil(each.frames / LONGEST_SHOT)):
            shots.append(Shot(each, range(part.start, part.stop), masks))
    return shots


def _holes(shots: list[Shot], context: Context) -> str:
    """Reading the masks now also finds a bad one before the training, not after it."""

    def build(folder: Path) -> None:
        holes = context.each(lambda shot: hashlib.sha256(shot.holes().tobytes()).hexdigest(), shots)
        (folder / "digest").write_text(_combined(holes))

    sequences = dict.fromkeys(shot.masks for shot in shots if shot.masks)
    version = stamps([file for masks in sequences for file in masks.files], context)
    sizes = [(shot.frames, shot.stored.height, shot.stored.width) for shot in shots]
    key = cache_key("video-masks", CACHE_VERSION, version, sizes)
    return (context.cached(key, build) / "digest").read_text()


def _pixels(videos: list[Stored]) -> str:
    return _combined(each.digest for each in videos)


def _names(videos: list[Stored]) -> str:
    """Unlike the pixels' digest, the same at any image size."""
    names = _combined(f"{each.video.name!a} {each.frames}" for each in videos)
    return f"{len(videos)} videos, {names}"


def _combined(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
