"""From label lists to splits of cached crops, under the label policy."""

import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainers.config import Split
from trainers.engine.context import Context
from trainers.engine.images import cached_images
from trainers.engine.splits import hold_out
from trainers.engine.trainer import Facts, Prepared
from trainers.files import unwrap
from trainers.text_recognition.codec import fold_case, frames_needed
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.labels import Sample, read_list
from trainers.text_recognition.layout import find_lists
from trainers.text_recognition.networks import Crnn
from trainers.text_recognition.preprocessing import Resize

PIXELS_PER_CHARACTER = 10
WIDTH_MULTIPLE = 16


@dataclass(frozen=True)
class Crops:
    """A split: sample i is `pixels[rows[i]]`, and says `labels[i]`."""

    pixels: np.ndarray
    rows: np.ndarray
    labels: list[str]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, samples: np.ndarray) -> "Crops":
        return Crops(self.pixels, self.rows[samples], [self.labels[i] for i in samples])


Splits = dict[Split, Crops]


def resize_for(config: TextRecognitionConfig, image_width: int) -> Resize:
    return Resize(config.channels, config.image_height, image_width, config.resize)


def label_policy(
    config: TextRecognitionConfig, facts: Facts
) -> Callable[[str], tuple[str, str] | None]:
    """Why a label cannot be trained on, if so: a reason to count by, and the particulars."""
    known, width = set(facts["charset"]), facts["image_width"]

    def objection(label: str) -> tuple[str, str] | None:
        if len(label) > config.max_length:
            return (
                "too long",
                f"has {len(label)} characters; config.max_length is {config.max_length}",
            )
        if not known.issuperset(label):
            stranger = next(character for character in label if character not in known)
            return "outside the charset", f"has {stranger!r}; add it to config.charset"
        if (frames := frames_needed(label)) > Crnn.frames(width):
            return (
                "too long for CTC",
                f"needs config.image_width {Crnn.image_width(frames)}, not {width}",
            )
        return None

    return objection


class LabelList:
    """One list on its way to a split."""

    def __init__(self, file: Path, root: Path, context: Context) -> None:
        self.root, self.context = root, context
        self.source = context.report.source(os.path.relpath(file, root))
        self.samples: list[Sample] = []
        for sample in read_list(file, root, self.source):
            self.samples.append(sample)
            context.advance()
        self.source.use(len(self.samples))
        listed = ascii([(sample.image, sample.label) for sample in self.samples])
        self.labels_print = (
            f"{len(self.samples)} labels {hashlib.sha256(listed.encode()).hexdigest()[:12]}"
        )

    def decode(self, resize: Resize) -> None:
        files = [f"{self.root}/{sample.image}" for sample in self.samples]
        self.images = cached_images(files, resize, self.context)
        for row, why in self.images.errors.items():
            self.skip(row, "unreadable", f"{self.samples[row].image}: {why}")
        rows = [row for row in range(len(files)) if row not in self.images.errors]
        self.source.use(len(rows))
        self.crops = Crops(
            self.images.pixels, np.array(rows), [self.samples[r].label for r in rows]
        )

    def skip(self, row: int, reason: str, what: str) -> None:
        self.source.skip(reason, f"{self.source.name} line {self.samples[row].line}: {what}")
        self.source.used -= 1


def prepare_splits(config: TextRecognitionConfig, context: Context) -> Prepared[Splits]:
    root, training = unwrap(context.dataset), context.task.kind == "train"
    files = find_lists(context.dataset, config)
    if not training:
        files = _files_to_score(files, config)
    lists = {split: LabelList(file, root, context) for split, file in files.items()}
    trained = context.weights.about if context.weights else {"facts": {}, "fingerprint": {}}
    foreign = "train" in lists and lists["train"].labels_print != trained["fingerprint"].get(
        "train labels"
    )
    if not training and foreign and config.split in (None, "test"):
        # A lone list that the weights never saw is a test set.
        lists = {"test": lists["train"]}

    facts = dict(trained["facts"])
    if training:
        facts["image_width"] = config.image_width or _width_for(lists["train"], config, facts)
    for each in lists.values():
        each.decode(resize_for(config, facts["image_width"]))
    if training:
        seen = {
            c
            for label in lists["train"].crops.labels
            if len(label) <= config.max_length
            for c in label
        }
        inherited = facts.get("charset", "")
        facts["charset"] = config.characters() or inherited + "".join(sorted(seen - set(inherited)))

    # Only a charset that was asked for says that case does not matter.
    fold = fold_case(facts["charset"]) if config.charset else str
    splits = {
        split: Crops(each.crops.pixels, each.crops.rows, list(map(fold, each.crops.labels)))
        for split, each in lists.items()
    }
    if "train" in splits:
        if "validation" not in splits:
            kept, held = hold_out(len(splits["train"]), config)
            if len(held):
                splits |= {
                    "train": splits["train"].take(kept),
                    "validation": splits["train"].take(held),
                }
        splits["train"] = _trainable(splits["train"], lists["train"], label_policy(config, facts))
    context.report.splits = {split: len(crops) for split, crops in splits.items()}
    fingerprint: dict[str, str] = {}
    for split, each in lists.items():
        fingerprint |= {
            f"{split} labels": each.labels_print,
            f"{split} images": each.images.digest[:12],
        }
    return Prepared(splits, facts, frozenset(splits), fingerprint)


def _files_to_score(files: dict[Split, Path], config: TextRecognitionConfig) -> dict[Split, Path]:
    """Only the lists that an evaluation needs."""
    for split in (config.split,) if config.split else ("test", "validation"):
        if split != "train" and split in files:
            return {split: files[split]}
    return {split: file for split, file in files.items() if split != "test"}


def _width_for(listed: LabelList, config: TextRecognitionConfig, inherited: Facts) -> int:
    """Room for the characters of nearly every label, and frames for all of them."""
    labels = [s.label for s in listed.samples if len(s.label) <= config.max_length] or [""]
    usual = np.quantile([len(label) for label in labels], 0.99)
    wanted = inherited.get("image_width") or max(32, PIXELS_PER_CHARACTER * usual)
    needed = Crnn.image_width(max(map(frames_needed, labels)))
    return (
        int(wanted)
        if inherited and wanted >= needed
        else math.ceil(max(wanted, needed) / WIDTH_MULTIPLE) * WIDTH_MULTIPLE
    )


def _trainable(
    crops: Crops, listed: LabelList, policy: Callable[[str], tuple[str, str] | None]
) -> Crops:
    kept = []
    for index, label in enumerate(crops.labels):
        if objection := policy(label):
            listed.skip(crops.rows[index], objection[0], f"{label[:60]!r} {objection[1]}")
        else:
            kept.append(index)
    if not kept:
        listed.source.use(0)
    return crops.take(np.array(kept))
