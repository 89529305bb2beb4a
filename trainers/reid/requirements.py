"""What data must offer for a job to work.

It is asked at submission of the files' names, and before the first step of the images that were
read and split.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from trainers.config import Kind
from trainers.errors import DataError
from trainers.files import require_dataset, require_images
from trainers.reid.config import ReidConfig
from trainers.reid.layout import Layout, find_layout, find_search
from trainers.reid.listing import DISTRACTOR, Entry


def check_dataset(kind: Kind, config: ReidConfig, dataset: Path | None) -> None:
    dataset = require_dataset(dataset)
    if kind == "predict":
        require_images(dataset)
        if find_search(dataset):
            require_plain_distance(config)
        return
    layout = find_layout(dataset, config)
    require_roles(layout, kind, config)
    entries = {role: listing.entries for role, listing in layout.listings.items()}
    pool = entries.get("train") or entries.get("unsplit", [])
    if kind == "train":
        require_batch(pool, config, halved="unsplit" in entries)
        if "validation" in entries:
            require_match("validation", entries["validation"], entries["validation"])
        elif config.validation_share:
            require_match("validation", pool, pool)
    if gallery := entries.get("gallery") or entries.get("unsplit"):
        require_match("test", entries.get("query", gallery), gallery)


def require_plain_distance(config: ReidConfig) -> None:
    if config.distance == "kissme":
        raise DataError(
            "kissme is fitted on training images, and this job has none; "
            "choose euclidean or cosine",
            "config.distance",
        )


def require_roles(layout: Layout, kind: Kind, config: ReidConfig) -> None:
    listings = layout.listings
    for listing in listings.values():
        if not listing.entries:
            why = "".join(f"; skipped as {why}: {what}" for why, what in listing.skipped[:1])
            raise DataError(f"{listing.name} holds no image with an identity{why}")
    if "query" in listings and "gallery" not in listings:
        raise DataError(f"{listings['query'].name} has no gallery to be looked up in; add one")
    if "train" not in listings and "unsplit" not in listings:
        if kind == "train":
            names = ", ".join(listing.name for listing in listings.values())
            raise DataError(f"the dataset has no training images, only {names}")
        require_plain_distance(config)


def require_batch(entries: Sequence[Entry], config: ReidConfig, *, halved: bool = False) -> None:
    """`halved` says that half of these identities are yet to be set aside for the test."""
    identities = len({entry.identity for entry in entries} - {DISTRACTOR})
    identities -= halved * (identities // 2)
    found = f"{identities} for training" + halved * " (the other half is for the test)"
    if identities < 2:
        raise DataError(f"training needs two identities or more, and the dataset has {found}")
    if config.mines_triplets and identities < config.identities_per_batch:
        raise DataError(
            f"a batch holds {config.identities_per_batch} identities, and the dataset has {found}; "
            f"lower batch_size to {identities * config.images_per_identity}",
            "config.batch_size",
        )


def require_pairs(entries: Sequence[Entry]) -> None:
    images = Counter(entry.identity for entry in entries)
    if len(images) < 2 or max(images.values()) < 2:
        raise DataError(
            "kissme needs two training identities, and two images of one", "config.distance"
        )


def require_match(split: str, query: Sequence[Entry], gallery: Sequence[Entry]) -> None:
    """A ranking means something only if it can be right, and can be wrong."""
    views = defaultdict(set)
    for entry in gallery:
        views[entry.identity].add(entry.view)
    advice = ", or change validation_share" if split == "validation" else ""
    if len(views) < 2:
        raise DataError(f"the {split} images show fewer than two identities; add some{advice}")
    views.pop(DISTRACTOR, None)
    if not any(view != entry.view for entry in query for view in views.get(entry.identity, ())):
        has_cameras = any(entry.camera is not None for entry in query)
        other = "an image from another camera" if has_cameras else "another image"
        raise DataError(
            f"no {split} query has a possible match, which is {other} with the same identity; "
            f"add such images{advice}"
        )
