"""Recognising how a dataset is laid out, and which of its images play which role."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from trainers.errors import DataError
from trainers.files import is_clutter, is_image
from trainers.reid.config import ReidConfig
from trainers.reid.listing import ROLES, Listing, Role, list_folder, list_msmt, simplest
from trainers.reid.table import TABLE_SUFFIXES, Table, lists_images

LAYOUTS = (
    "A folder of images for each identity, optionally under train/, val/, query/ and gallery/.",
    "A CSV file with the header path,identity[,camera][,split].",
    "Market-1501, DukeMTMC-reID, CUHK03-NP, VeRi and MSMT17 as they are distributed.",
    "For predict: any folder of images; with query/ and gallery/ in it, matches are listed too.",
)
BENCHMARK_FOLDERS: dict[str, Role] = {
    "bounding_box_train": "train",
    "bounding_box_test": "gallery",
    "image_train": "train",
    "image_query": "query",
    "image_test": "gallery",
}
FOLDER_ROLES = ROLES | BENCHMARK_FOLDERS
#: Market-1501's hand-drawn boxes and its answer files.
NEVER_USED = "gt_bbox", "gt_query"
MSMT_TRAIN, MSMT_TEST = ("train", "mask_train_v2"), ("test", "mask_test_v2")
#: list_val.txt has more images of the training identities, so it cannot validate.
MSMT_LISTS: dict[Role, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "train": (("list_train.txt", "list_val.txt"), MSMT_TRAIN),
    "query": (("list_query.txt",), MSMT_TEST),
    "gallery": (("list_gallery.txt",), MSMT_TEST),
}


@dataclass(frozen=True)
class Layout:
    root: Path
    listings: dict[Role, Listing]
    #: What was found but plays no role, in words.
    unused: list[str] = field(default_factory=list)


class Folder:
    """What lies directly in a folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with os.scandir(path) as listing:
            children = [child for child in listing if not is_clutter(child.name)]
        self.folders = sorted(child.name for child in children if child.is_dir())
        #: By their names in lower case.
        self.files = {child.name.lower(): child.name for child in children if child.is_file()}
        sheets = (name for lower, name in self.files.items() if lower.endswith(TABLE_SUFFIXES))
        self.sheets = [path / name for name in sorted(sheets)]

    @cached_property
    def tables(self) -> list[Table]:
        return [table for file in self.sheets if (table := Table.of(file))]

    def inwards(self) -> Iterator["Folder"]:
        """This folder and, while it only wraps another, that one."""
        yield self
        has_images = any(map(is_image, self.files))
        if len(self.folders) == 1 and not has_images:
            inner = self.path / self.folders[0]
            # A link may lead back up.
            if not self.path.resolve().is_relative_to(inner.resolve()):
                yield from Folder(inner).inwards()

    def subfolder(self, *names: str) -> str | None:
        """The first of these that is here, in any letter case."""
        return next((each for name in names for each in self.folders if each.lower() == name), None)

    def is_msmt(self) -> bool:
        return any(names[0] in self.files for names, _ in MSMT_LISTS.values())

    def roles(self) -> dict[Role, str]:
        found: dict[Role, str] = {}
        for folder in self.folders:
            if role := FOLDER_ROLES.get(folder.lower()):
                _refuse_rivals(role, found.setdefault(role, folder), folder)
        # Alone among identities, Val is a person.
        return {} if list(found) == ["validation"] and len(self.folders) > 1 else found


def find_search(dataset: Path) -> tuple[Path, Path] | None:
    """For predict: the query and the gallery folder relative to the dataset, if it has both."""

    def named_for(role: Role, folder: Folder) -> str | None:
        return folder.subfolder(*(name for name in FOLDER_ROLES if FOLDER_ROLES[name] == role))

    for folder in Folder(dataset).inwards():
        if (query := named_for("query", folder)) and (gallery := named_for("gallery", folder)):
            place = folder.path.relative_to(dataset)
            return place / query, place / gallery
    return None


def _find_root(dataset: Path, config: ReidConfig) -> Folder:
    for folder in Folder(dataset).inwards():
        if folder.tables or folder.is_msmt() or folder.roles():
            break
        _refuse_headerless(folder)
        if folder.subfolder("detected") and folder.subfolder("labeled"):
            return Folder(folder.path / str(folder.subfolder(config.cuhk03_crops)))
    return folder


def find_layout(dataset: Path, config: ReidConfig) -> Layout:
    """Reads names and lists, but no image."""
    root = _find_root(dataset, config)
    if root.tables:
        layout = _from_tables(root)
    elif root.is_msmt():
        layout = _from_msmt(root)
    elif roles := root.roles():
        layout = _from_roles(root, roles)
    else:
        listing = list_folder(root.path, "", is_benchmark=False)
        if not listing.entries:
            raise DataError(f"unknown layout: no image has an identity. {' '.join(LAYOUTS[:3])}")
        layout = Layout(root.path, {"unsplit": listing})
    _refuse_near_identities(layout)
    return layout


def _from_tables(root: Folder) -> Layout:
    listings: dict[Role, Listing] = {}
    for table in root.tables:
        for role, listing in table.listings().items():
            _refuse_rivals(role, listings.setdefault(role, listing).name, listing.name)
    if "unsplit" in listings and len(listings) > 1:
        raise DataError(
            f"{listings['unsplit'].name} does not say what its images are for; give it a split "
            "column, or name it train.csv, val.csv, query.csv or gallery.csv"
        )
    if "unsplit" in listings:
        listings = _by_folder(listings["unsplit"])
    read = [table.file for table in root.tables]
    unused = [file.name for file in root.sheets if file not in read]
    return Layout(root.path, listings, unused + [x for each in root.tables for x in each.unused()])


def _by_folder(listing: Listing) -> dict[Role, Listing]:
    """A table that gives no splits leaves them to the folders, if its images lie in several."""

    def role_of(file: str) -> Role | None:
        return next(filter(None, map(FOLDER_ROLES.get, file.lower().split("/")[:-1])), None)

    roles = [role_of(entry.file) for entry in listing.entries]
    listings = {role: Listing(f"{listing.name}: {role}") for role in dict.fromkeys(roles) if role}
    if len(listings) < 2:
        return {"unsplit": listing}
    for entry, role in zip(listing.entries, roles, strict=True):
        if role is None:
            raise DataError(
                f"{entry.file} lies in none of the splits' folders, as other images of "
                f"{listing.name} do; move it, or add a split column"
            )
        listings[role].entries.append(entry)
    next(iter(listings.values())).skipped = listing.skipped
    return listings


def _from_msmt(root: Folder) -> Layout:
    listings: dict[Role, Listing] = {}
    for role, (names, folders) in MSMT_LISTS.items():
        if lists := [root.path / root.files[name] for name in names if name in root.files]:
            folder = root.subfolder(*folders)
            if folder is None:
                raise DataError(f"{lists[0].name} needs a folder {' or '.join(folders)} beside it")
            listings[role] = list_msmt(lists, folder)
    return Layout(root.path, listings)


def _from_roles(root: Folder, roles: dict[Role, str]) -> Layout:
    is_benchmark = any(folder.lower() in BENCHMARK_FOLDERS for folder in roles.values())
    listings = {
        role: list_folder(root.path, folder, is_benchmark=is_benchmark)
        for role, folder in roles.items()
    }
    for listing in listings.values():
        _refuse_nested_search(listing)
    unused = [f"{name}/" for name in root.folders if name not in (*roles.values(), *NEVER_USED)]
    return Layout(root.path, listings, unused + [file.name for file in root.sheets])


def _refuse_rivals(role: Role, one: str, other: str) -> None:
    if one != other:
        raise DataError(f"both {one} and {other} could be the {role} images; keep one of them")


def _refuse_nested_search(listing: Listing) -> None:
    """test/query/ and test/gallery/ would pass for two people."""
    roles = {ROLES.get(entry.identity.lower()) for entry in listing.entries}
    if roles >= {"query", "gallery"}:
        raise DataError(
            f"{listing.name}/ holds a query and a gallery folder in place of identities; "
            "move them beside it"
        )


def _refuse_headerless(folder: Folder) -> None:
    """Taking folders for identities would be wrong where a list was meant to give them."""
    for file in filter(lists_images, folder.sheets):
        raise DataError(f"{file.name} needs the header path,identity[,camera][,split]")


def _refuse_near_identities(layout: Layout) -> None:
    spellings: dict[str, str] = {}
    for listing in layout.listings.values():
        for identity in dict.fromkeys(entry.identity for entry in listing.entries):
            if (first := spellings.setdefault(simplest(identity), identity)) != identity:
                raise DataError(
                    f"{first!r} and {identity!r} could be one identity or two; "
                    "spell them alike, or tell them further apart"
                )
