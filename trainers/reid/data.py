"""From a dataset to training images, and to queries and galleries of other identities."""

from dataclasses import dataclass

import numpy as np

from trainers.config import Split
from trainers.engine.context import Context
from trainers.engine.splits import hold_out
from trainers.engine.trainer import Facts, Prepared
from trainers.reid.config import VALIDATION_IDENTITIES, ReidConfig
from trainers.reid.crops import Crops, Resize, read_crops
from trainers.reid.layout import Layout, find_layout
from trainers.reid.listing import DISTRACTOR, Entry, Role
from trainers.reid.requirements import require_batch, require_match, require_pairs, require_roles

EXAMPLES_SHOWN = 3


@dataclass(frozen=True)
class Trial:
    """Queries to look up in a gallery."""

    query: Crops
    gallery: Crops

    @classmethod
    def among(cls, crops: Crops) -> "Trial":
        """Every image is looked up among all the others."""
        return cls(crops, crops)


@dataclass(frozen=True)
class Data:
    trials: dict[Split, Trial]
    #: Each training image's identity as a number.
    labels: np.ndarray

    @property
    def train(self) -> Crops:
        return self.trials["train"].gallery


def prepare_data(config: ReidConfig, context: Context) -> Prepared[Data]:
    layout = find_layout(context.dataset, config)
    require_roles(layout, context.task.kind, config)
    crops, fingerprint = _read(layout, config, context)
    trials = _split(crops, config, context)
    context.report.splits = _sizes(trials)
    _announce(layout, trials, context)

    scored: list[Split]
    if context.task.kind == "train":
        require_batch(trials["train"].gallery.entries, config)
        scored = [split for split in trials if split != "train"]
    else:
        scored = [config.split or ("test" if "test" in trials else "validation")]
    for split, trial in trials.items():
        if split in scored:
            require_match(split, trial.query.entries, trial.gallery.entries)
    if config.distance == "kissme":
        require_pairs(trials["train"].gallery.entries)

    labels = trials["train"].gallery.labels() if "train" in trials else np.zeros(0, int)
    return Prepared(Data(trials, labels), _facts(trials), frozenset(trials), fingerprint)


def _read(
    layout: Layout, config: ReidConfig, context: Context
) -> tuple[dict[Role, Crops], dict[str, str]]:
    """All roles for training; for an evaluation of a given test split, only those it needs."""
    roles: list[Role] = ["query", "gallery"]
    tests = context.task.kind == "evaluate" and config.split in (None, "test")
    if not (tests and "gallery" in layout.listings) or config.distance == "kissme":
        roles += ["validation", "train", "unsplit"]
    crops: dict[Role, Crops] = {}
    fingerprint: dict[str, str] = {}
    for role in filter(layout.listings.__contains__, roles):
        scored = crops.values() if role == "train" else ()
        reserved = {entry.file for each in scored for entry in each.entries}
        crops[role], fingerprint[role] = read_crops(
            layout.root, layout.listings[role], reserved, Resize(*config.image_size), context
        )
    return crops, fingerprint


def _split(crops: dict[Role, Crops], config: ReidConfig, context: Context) -> dict[Split, Trial]:
    trials: dict[Split, Trial] = {}
    train, validation = crops.get("train"), crops.get("validation")
    if "gallery" in crops:
        trials["test"] = Trial(crops.get("query", crops["gallery"]), crops["gallery"])
    elif "unsplit" in crops:
        train, test = _halve(crops["unsplit"], config, context)
        trials["test"] = Trial.among(test)
    if train is not None:
        train = train.where(_shows_somebody)
        if train and validation is None:
            train, validation = _hold_out(train, config, context)
        trials["train"] = Trial.among(train)
    if validation:
        trials["validation"] = Trial.among(validation)
    return trials


def _earlier(context: Context, *keys: str) -> set[str]:
    """Identities in the facts of the checkpoint that the job goes on from, or of its weights."""
    return {identity for key in keys for identity in context.earlier_facts.get(key, ())}


def _hold_out(crops: Crops, config: ReidConfig, context: Context) -> tuple[Crops, Crops]:
    """For training and for validation, which takes strangers to the weights while there are any."""
    identities, learnt = crops.identities(), _earlier(context, "identities")
    kept, held = hold_out(len(identities), config, VALIDATION_IDENTITIES)
    order = sorted((identities[at] for at in (*held, *kept)), key=learnt.__contains__)
    return crops.of(order[len(held) :]), crops.of(order[: len(held)])


def _halve(crops: Crops, config: ReidConfig, context: Context) -> tuple[Crops, Crops]:
    """For training and for the test. Weights are tested on all identities that are new to them."""
    identities = crops.where(_shows_somebody).identities()
    known = _earlier(context, "identities", "validation_identities").intersection(identities)
    if context.task.kind == "evaluate":
        if known:
            context.notice(
                f"the test leaves out {len(known)} of {len(identities)} identities, as training "
                "had their names; if they are other people, move all images into a folder test/"
            )
    else:
        shuffle = np.random.default_rng(config.split_seed).permutation(len(identities))
        order = sorted((identities[at] for at in shuffle), key=known.__contains__)
        known = set(order[len(order) // 2 :])
    return crops.of(known), crops.where(lambda entry: entry.identity not in known)


def _shows_somebody(entry: Entry) -> bool:
    return entry.identity != DISTRACTOR


def _sizes(trials: dict[Split, Trial]) -> dict[str, int]:
    sizes: dict[str, int] = {
        split: len(trials[split].gallery) for split in ("train", "validation") if split in trials
    }
    if test := trials.get("test"):
        sizes |= {"query": len(test.query), "gallery": len(test.gallery)}
    return sizes


def _identities(trials: dict[Split, Trial], split: Split) -> list[str]:
    return trials[split].gallery.identities() if split in trials else []


def _facts(trials: dict[Split, Trial]) -> Facts:
    return {
        "identities": _identities(trials, "train"),
        "validation_identities": _identities(trials, "validation"),
    }


def _announce(layout: Layout, trials: dict[Split, Trial], context: Context) -> None:
    """What is too easy to miss in a report."""
    if layout.unused:
        context.notice(f"not using {', '.join(layout.unused)}")
    for notice in context.report.notices("junk"):
        context.notice(notice)
    trained = _earlier(context, "identities").union(_identities(trials, "train"))
    for split in trials:
        if split != "train" and (both := sorted(trained.intersection(_identities(trials, split)))):
            context.notice(
                f"{len(both)} {split} identities have the names of training ones, such as "
                f"{', '.join(both[:EXAMPLES_SHOWN])}; if they are the same people, the {split} "
                "scores say little about strangers"
            )
