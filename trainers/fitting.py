"""Saying how a file's tensors differ from a network's."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from trainers.errors import JobError

MISFIT = "the weights do not fit this network, as the config describes it"
KEYS_SHOWN = 8


class Shaped(Protocol):
    @property
    def shape(self) -> Sequence[int]: ...


def require_fit(wanted: Mapping[str, Shaped], found: Mapping[str, Shaped], refusal: str) -> None:
    """`refusal` begins the message, which names the keys that differ with their shapes."""
    ours, theirs = ({key: list(t.shape) for key, t in each.items()} for each in (wanted, found))
    differences = {
        "missing": [f"{key} {ours[key]}" for key in ours if key not in theirs],
        "unexpected": [
            f"{ascii(key)[1:-1]:.200} {theirs[key]}" for key in theirs if key not in ours
        ],
        "misshapen": [
            f"{key} is {theirs[key]}, not {shape}"
            for key, shape in ours.items()
            if theirs.get(key, shape) != shape
        ],
    }
    lists = [
        f"{len(keys)} {kind}: {'; '.join(keys[:KEYS_SHOWN])}" + "; …" * (len(keys) > KEYS_SHOWN)
        for kind, keys in differences.items()
        if keys
    ]
    if lists:
        raise JobError("weights_mismatch", ". ".join([refusal, *lists]))
