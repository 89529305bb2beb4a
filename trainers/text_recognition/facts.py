"""The charset and the image width, where the config leaves them to the data."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from trainers.engine.trainer import Facts
from trainers.text_recognition.config import DAN_WIDTH_MULTIPLE, TextRecognitionConfig
from trainers.text_recognition.policy import frames_needed

#: At a height of 32.
PIXELS_PER_CHARACTER = 10
WIDTH_MULTIPLE = 16


def derive_facts(
    labels: Iterable[list[str]],
    config: TextRecognitionConfig,
    dictionary: str | None,
    inherited: Facts,
) -> Facts:
    """`labels` are the training labels, in chunks; `inherited` is from the starting weights."""
    seen: set[str] = set()
    lengths: Counter[int] = Counter()
    frames = 1
    for chunk in labels:
        kept = [label for label in chunk if len(label) <= config.max_length]
        seen.update("".join(kept))
        lengths.update(map(len, kept))
        frames = max([frames, *(frames_needed(each) for each in kept if 2 * len(each) > frames)])

    given, earlier = dictionary or config.characters(), inherited.get("charset", "")
    charset = given or earlier + "".join(sorted(seen - set(earlier)))
    wants_space = config.use_space_char
    if wants_space is None:
        wants_space = bool(dictionary) and " " in seen
    return {
        "charset": charset + " " * (wants_space and " " not in charset),
        # Only a charset that was asked for says that case does not matter.
        "fold_case": bool(given),
        "image_width": config.image_width
        or _width(config, lengths, frames, inherited.get("image_width")),
        "inherited": inherited,
    }


def _width(
    config: TextRecognitionConfig, lengths: Counter[int], frames: int, inherited: int | None
) -> int:
    """Room for the characters of nearly every label, and CTC's frames for all of them."""
    counts = np.cumsum([lengths[length] for length in range(config.max_length + 1)])
    usual = int(counts.searchsorted(0.99 * counts[-1]))
    wanted = inherited or max(32, PIXELS_PER_CHARACTER * usual) * config.image_height / 32
    needed = 0 if config.frames(0) is None else config.width_for(frames)
    if inherited and inherited >= needed:
        return inherited
    multiple = DAN_WIDTH_MULTIPLE if config.network == "dan" else WIDTH_MULTIPLE
    return math.ceil(max(wanted, needed) / multiple) * multiple
