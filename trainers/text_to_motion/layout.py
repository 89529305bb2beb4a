"""Where a dataset keeps its clips, captions, splits and statistics."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from trainers.config import Kind, Split
from trainers.errors import DataError
from trainers.files import Finder, is_clutter, read_lines, require_dataset, unwrap

LAYOUTS = (
    "HumanML3D or KIT-ML: new_joint_vecs/<id>.npy and texts/<id>.txt, with a caption a line.",
    "train.txt, val.txt and test.txt list ids; without them all clips are for training.",
    "Mean.npy and Std.npy are computed where they are missing.",
)
LISTS: dict[Split, tuple[str, ...]] = {
    "train": ("train.txt",),
    "validation": ("val.txt", "valid.txt", "validation.txt"),
    "test": ("test.txt",),
}


@dataclass(frozen=True)
class Layout:
    motions: Path
    texts: Path
    lists: dict[Split, Path]
    mean: Path | None
    std: Path | None

    @classmethod
    def find(cls, dataset: Path) -> "Layout":
        find = Finder(unwrap(dataset))

        def existing(*names: str) -> Path | None:
            found = [path for name in names if (path := Path(find(name))).exists()]
            if len(found) > 1:
                raise DataError(
                    f"the dataset has both {found[0].name} and {found[1].name}; keep one"
                )
            return found[0] if found else None

        motions, texts = Path(find("new_joint_vecs")), Path(find("texts"))
        for folder in motions, texts:
            if not folder.is_dir():
                raise DataError(f"the dataset holds no folder {folder.name}. {LAYOUTS[0]}")
        lists = {split: file for split, names in LISTS.items() if (file := existing(*names))}
        return cls(motions, texts, lists, existing("Mean.npy"), existing("Std.npy"))

    def ids(self, split: Split) -> list[str]:
        """As listed. Where there is no list for training, that is every clip."""
        if split not in self.lists:
            names = sorted(os.listdir(self.motions)) if split == "train" else []
            return [n[:-4] for n in names if n.lower().endswith(".npy") and not is_clutter(n)]
        # A spreadsheet may add quotes and empty cells.
        lines = (line.strip().strip(",;\t").strip('"') for line in read_lines(self.lists[split]))
        return [re.sub(r"(?i)\.(npy|txt)$", "", line) for line in lines if line]

    def source(self, split: Split) -> str:
        return self.lists.get(split, self.motions).name


def check_clips(kind: Kind, dataset: Path | None) -> None:
    layout = Layout.find(require_dataset(dataset))
    for split, file in layout.lists.items():
        if kind == "train" and not layout.ids(split):
            raise DataError(f"{file.name} lists no clips; fill it or remove it")
