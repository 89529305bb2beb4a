"""The published evaluator and its word vectors as our weights."""

import pickletools
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainers.engine.checkpoints import Weights
from trainers.engine.pretrained import read_tensors
from trainers.errors import JobError
from trainers.text_to_motion.evaluator.config import MotionEvaluatorConfig
from trainers.text_to_motion.evaluator.networks import WORD_WIDTH, MovementDecoder
from trainers.text_to_motion.evaluator.published import (
    NETWORKS,
    SETTINGS,
    Glove,
    Published,
    find_published,
)
from trainers.text_to_motion.evaluator.words import SPECIAL
from trainers.text_to_motion.features import Scaling, map_array
from trainers.text_to_motion.skeletons import CONTACTS

#: A contact is 0 or 1, so its deviation is at most 0.5 before feat_bias 25 divides it.
LARGEST_CONTACT_STD = 0.5 / 25
#: All that a pickled dictionary of words and small numbers consists of.
_VALUES = re.compile(r"(SHORT_)?(BIN)?(UNICODE|STRING)|(BIN)?INT[12]?")
_STRUCTURE = re.compile(r"PROTO|FRAME|(EMPTY_)?DICT|MARK|SETITEMS?|(LONG_)?(BIN)?PUT|MEMOIZE|STOP")


def read_glove(glove: Glove) -> tuple[list[str], Tensor]:
    """The words, and a vector for each."""
    rows, vectors = _read_rows(glove.rows), map_array(glove.vectors)
    if vectors is None or vectors.shape[1:] != (WORD_WIDTH,):
        raise _bad(f"{glove.vectors.name} should hold {WORD_WIDTH} numbers for each word")
    if not (rows.keys() >= set(SPECIAL) and all(0 <= row < len(vectors) for row in rows.values())):
        raise _bad(f"{glove.rows.name} should give rows of the vectors, {', '.join(SPECIAL)} too")
    return list(rows), torch.from_numpy(vectors[list(rows.values())]).float()


def _read_rows(file: Path) -> dict[str, int]:
    """Reads the pickle's instructions as data, and carries out none of them."""
    refusal = _bad(f"{file.name} is more than a plain dictionary of words and rows")
    try:
        instructions = [
            (code.name, value) for code, value, _ in pickletools.genops(file.read_bytes())
        ]
    except ValueError:
        raise refusal from None
    if not all(_VALUES.fullmatch(name) or _STRUCTURE.fullmatch(name) for name, _ in instructions):
        raise refusal
    values = [value for name, value in instructions if _VALUES.fullmatch(name)]
    pairs = zip(values[::2], values[1::2], strict=False)
    rows = {word: row for word, row in pairs if isinstance(word, str) and isinstance(row, int)}
    if 2 * len(rows) != len(values):
        raise refusal
    return rows


def renamed(networks: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """The three state dicts as one, with a GRU for each direction."""
    tensors = {}
    for network in NETWORKS:
        for key, tensor in networks[network].items():
            name = key.replace("gru.", "grus.1." if key.endswith("_reverse") else "grus.0.")
            tensors[f"{network}.{name.removesuffix('_reverse')}"] = tensor
    return tensors


def import_evaluator(config: MotionEvaluatorConfig, path: Path) -> Weights:
    published = find_published(path)
    if published is None:
        raise _bad(f"{path.name} is neither our checkpoint nor the published evaluator")
    network = renamed(read_tensors(published.checkpoint))
    words, network["text_encoder.word_vectors.weight"] = read_glove(published.glove)
    width, channels, _ = network["movement_encoder.main.0.weight"].shape
    scaling = _own_scaling(published, channels + CONTACTS)
    # The decoder was not published with it, and nothing that scores needs one.
    decoder = MovementDecoder(len(scaling.mean), width).state_dict()
    tensors = {f"network.{name}": tensor for name, tensor in network.items()}
    tensors |= {f"decoder.{name}": tensor for name, tensor in decoder.items()}
    facts = scaling.as_facts() | {
        "feat_bias": SETTINGS["feat_bias"],
        "fps": config.fps or scaling.skeleton.fps,
        "words": words,
        "tagged": True,
        "glove": True,
    }
    return Weights(tensors | {"stage": torch.tensor(2)}, {"facts": facts})


def _own_scaling(published: Published, features: int) -> Scaling:
    """A dataset's Mean.npy and Std.npy would give plausible scores that compare with nothing."""
    read = {"/".join(std.parts[-3:]): Scaling.read(mean, std) for mean, std in published.statistics}
    fitting = {
        name: each
        for name, each in read.items()
        if len(each.std) == features and each.std[-1] <= LARGEST_CONTACT_STD
    }
    if not fitting:
        raise _bad(
            f"{', '.join(read)} cannot be the evaluator's own, which has {features} values with "
            "feat_bias applied; take meta/ of Comp_v6_KLD01 (KIT-ML: Comp_v6_KLD005)"
        )
    first, *others = fitting.values()
    if not all(np.allclose([first.mean, first.std], [each.mean, each.std]) for each in others):
        raise _bad(f"{', '.join(fitting)} differ; keep only the evaluator's own")
    return first


def _bad(message: str) -> JobError:
    return JobError("bad_weights", message)
