"""The two figures that clips describe, and how a frame's features are laid out."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

#: The most frames that a network sees. Clips may have a few more, and are then cropped.
MAX_FRAMES = 196
LONGEST_CLIP = 199
CONTACTS = 4

Chain = tuple[int, ...]


@dataclass(frozen=True)
class Skeleton:
    name: str
    joints: int
    fps: float
    metres_per_unit: float
    shortest_clip: int
    #: Joints that bones join, in a row.
    spine: Chain
    left: tuple[Chain, Chain]
    right: tuple[Chain, Chain]

    @property
    def features(self) -> int:
        return 12 * self.joints - 1

    @property
    def columns(self) -> dict[str, slice]:
        """The seven groups of a frame's features."""
        widths = {
            "turn": 1,
            "step": 2,
            "height": 1,
            "positions": 3 * (self.joints - 1),
            "rotations": 6 * (self.joints - 1),
            "velocities": 3 * self.joints,
            "contacts": CONTACTS,
        }
        ends = pairwise(accumulate(widths.values(), initial=0))
        return {name: slice(*pair) for name, pair in zip(widths, ends, strict=True)}


HUMANML3D = Skeleton(
    name="HumanML3D",
    joints=22,
    fps=20,
    metres_per_unit=1,
    shortest_clip=40,
    spine=(0, 3, 6, 9, 12, 15),
    left=((0, 1, 4, 7, 10), (9, 13, 16, 18, 20)),
    right=((0, 2, 5, 8, 11), (9, 14, 17, 19, 21)),
)
KIT = Skeleton(
    name="KIT-ML",
    joints=21,
    fps=12.5,
    metres_per_unit=0.001,
    shortest_clip=24,
    spine=(0, 1, 2, 3, 4),
    left=((0, 11, 12, 13, 14, 15), (3, 5, 6, 7)),
    right=((0, 16, 17, 18, 19, 20), (3, 8, 9, 10)),
)
#: By the width of a frame.
SKELETONS = {each.features: each for each in (HUMANML3D, KIT)}
WIDTHS = " or ".join(f"{width} ({each.name})" for width, each in SKELETONS.items())
