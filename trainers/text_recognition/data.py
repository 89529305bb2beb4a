"""From a dataset to its splits of crops."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from trainers.cache import cache_key
from trainers.config import Split
from trainers.engine.context import Context
from trainers.engine.data_report import Source
from trainers.engine.mixing import Mixture, batch_counts
from trainers.engine.trainer import Prepared
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.crops import Crops, Part, Store
from trainers.text_recognition.history import CropHistory
from trainers.text_recognition.index import Index
from trainers.text_recognition.layout import Layout, Survey, require_labels
from trainers.text_recognition.preprocessing import Resize
from trainers.text_recognition.selection import SPLIT_SETTINGS, Selection, Selector

Indexes = dict[Split, list[Index]]


@dataclass(frozen=True)
class Data:
    splits: dict[Split, Crops]
    #: The length of the longest training target.
    longest: int
    #: Where the training sources have ratios.
    mixture: Mixture | None


def prepare_data(config: TextRecognitionConfig, context: Context) -> Prepared[Data]:
    training = context.task.kind == "train"
    survey = Survey(context.dataset, config)
    layout = survey.layout()
    require_labels(layout, context.task.kind)
    indexes = _open_indexes(layout, config, context)
    wants_test = not training and config.split in (None, "test")
    # Other labels than the weights' own, and nothing beside them, are a test set.
    is_lone = wants_test and list(indexes) == ["train"]
    if retested := is_lone and not _are_the_weights_own(indexes["train"], context):
        indexes = {"test": indexes["train"]}
    reports = {split: [index.report() for index in each] for split, each in indexes.items()}

    selection = None
    if "train" in indexes:
        scored = [*indexes.get("validation", []), *indexes.get("test", [])]
        holds_out = "validation" not in indexes
        dictionary = survey.dictionary() if training else None
        same = _are_the_weights_own(indexes["train"], context)
        selector = Selector(config, context, indexes["train"], scored, holds_out, dictionary, same)
        selection = selector.select()
        facts = selection.facts
        if holds_out and config.validation_share and context.weights:
            _warn_of_seen_crops(selector, selection, context.weights.about)
    else:
        assert context.weights
        facts = context.weights.about["facts"]

    stores = _open_stores(indexes, Resize.of(config, facts), config, context)
    scorable = _unseen_rows(indexes["test"], reports["test"], context) if retested else {}
    splits = _splits(indexes, stores, reports, selection, scorable)
    context.report.splits = {split: len(crops) for split, crops in splits.items()}
    mixture = _mixture(layout, splits["train"], config, context) if training else None
    _announce(layout, context)

    fingerprint = {"charset": _digest([facts["charset"]])}
    for split, each in indexes.items():
        fingerprint[f"{split} labels"] = _labels_print(each)
        fingerprint[f"{split} images"] = _digest([stores[index].digest for index in each])
    data = Data(splits, selection.longest if selection else 1, mixture)
    return Prepared(data, facts, frozenset(splits), fingerprint)


def _open_indexes(layout: Layout, config: TextRecognitionConfig, context: Context) -> Indexes:
    """All of them for training; for an evaluation, only those that it needs."""
    # One for an origin, even if it serves two splits.
    open_index = cache(lambda origin: Index(origin, layout, context))

    def opened(*splits: Split) -> Indexes:
        return {split: list(map(open_index, layout.origins(split))) for split in splits}

    if context.task.kind == "train":
        return opened(*sorted(layout.splits, key=["train", "validation", "test"].index))
    wanted: tuple[Split, ...] = (config.split,) if config.split else ("test", "validation")
    for split in wanted:
        if split != "train" and split in layout.splits:
            return opened(split)
    return opened(*layout.splits)


def _are_the_weights_own(training: list[Index], context: Context) -> bool:
    trained_on = context.weights.about.get("fingerprint", {}) if context.weights else {}
    return bool(trained_on.get("train labels") == _labels_print(training))


def _unseen_rows(
    indexes: list[Index], reports: list[Source], context: Context
) -> dict[Index, np.ndarray]:
    """Of the sources that the weights are known to have been trained on in part."""
    history, found = CropHistory(context.earlier_facts), {}
    for index, source in zip(indexes, reports, strict=True):
        unseen = history.unseen(index, index.samples)
        if 0 < len(unseen) < index.count:
            found[index] = unseen
            for row in np.setdiff1d(index.samples, unseen).tolist():
                source.skip("that the weights were trained on", index.where(row))
    if len(found) < len(indexes):
        context.notice(
            "the labels differ from those that the weights were trained on, so all are scored; "
            "crops that are in both flatter the scores"
        )
    return found


def _warn_of_seen_crops(selector: Selector, selection: Selection, about: dict[str, Any]) -> None:
    history, notice = CropHistory(about["facts"]), selector.context.notice
    held = [(i, each.held) for i, each in zip(selector.training, selection.sources, strict=True)]
    if seen := sum(len(rows) - len(history.unseen(index, rows)) for index, rows in held):
        notice(f"the weights were trained on {seen} held-out crops, which flatters the validation")
    elif selector.same_labels and not history.covers(selector.training):
        for key in SPLIT_SETTINGS:
            if about["config"][key] != getattr(selector.config, key):
                return notice(
                    f"the weights were trained on these labels with another {key}, so they may "
                    "have seen the held-out crops, which flatters the validation"
                )


def _open_stores(
    indexes: Indexes, resize: Resize, config: TextRecognitionConfig, context: Context
) -> dict[Index, Store]:
    """The smallest sources are cached, for as long as there is room."""
    distinct = dict.fromkeys(index for each in indexes.values() for index in each)
    stores, room = {}, config.cache_megabytes * 2**20
    for index in sorted(distinct, key=lambda index: len(index.labels)):
        room -= len(index.labels) * math.prod(resize.shape)
        stores[index] = Store(index, resize, context, streamed=room < 0)
    return stores


def _splits(
    indexes: Indexes,
    stores: dict[Index, Store],
    reports: dict[Split, list[Source]],
    selection: Selection | None,
    scorable: dict[Index, np.ndarray],
) -> dict[Split, Crops]:
    parts: dict[Split, list[Part]] = {"train": [], "validation": [], "test": []}
    for split, each in indexes.items():
        for at, (index, source) in enumerate(zip(each, reports[split], strict=True)):
            store, held = stores[index], None
            if split == "train":
                assert selection
                selected = selection.sources[at]
                source.recall(selected.report)
                rows, held = (store.readable(r, source) for r in (selected.trained, selected.held))
            else:
                rows = store.readable(scorable.get(index, index.samples), source)
            source.use(len(rows))
            parts[split].append(Part(store, rows))
            if held is not None and len(held):
                source.used += len(held)
                parts["validation"].append(Part(store, held))
    return {split: Crops(each) for split, each in parts.items() if each}


def _mixture(
    layout: Layout, crops: Crops, config: TextRecognitionConfig, context: Context
) -> Mixture | None:
    named = config.train_sources or []
    ratios = [source.ratio for source in named if source.ratio]
    if not ratios:
        return None
    parts = iter(crops.parts)
    sizes = [sum(len(next(parts).rows) for _ in group) for group in layout.splits["train"]]
    counts = batch_counts(ratios, config.batch_size)
    context.report.batch = {source.path: n for source, n in zip(named, counts, strict=True)}
    shares = ", ".join(f"{count} from {path}" for path, count in context.report.batch.items())
    context.notice(f"each batch has {sum(counts)} crops: {shares}")
    return Mixture(sizes, counts, config.seed)


def _announce(layout: Layout, context: Context) -> None:
    if layout.unused and context.task.kind == "train":
        context.notice(
            f"not using {', '.join(map(layout.name, layout.unused))}: the name tells no split; "
            "config.train_sources can name it"
        )
    for notice in context.report.notices():
        context.notice(notice)


def _labels_print(indexes: list[Index]) -> str:
    count = sum(index.count for index in indexes)
    return f"{count} labels {_digest([index.digest for index in indexes])}"


def _digest(parts: list[str]) -> str:
    return cache_key("", parts)[-12:]
