"""Settings and recipes of text recognition."""

import string
import unicodedata
from collections import Counter
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from trainers.config import Share, TrainerConfig
from trainers.strict import Line, expecting

_LOWER = string.digits + string.ascii_lowercase
_CASED = _LOWER + string.ascii_uppercase
CHARSETS = {36: _LOWER, 62: _CASED, 94: _CASED + string.punctuation}

Charset = Annotated[
    Literal[36, 62, 94] | Annotated[str, Field(min_length=1, max_length=100_000)],
    expecting("36, 62, 94 or a string of characters"),
]


class TextRecognitionConfig(TrainerConfig):
    model_keys: ClassVar[frozenset[str]] = frozenset(
        {
            "network",
            "width_factor",
            "batch_norm",
            "shortcut",
            "channels",
            "image_height",
            "image_width",
            "resize",
            "charset",
        }
    )
    dataset_keys: ClassVar[frozenset[str]] = frozenset(
        {"train_list", "validation_list", "test_list"}
    )

    network: Literal["crnn"] = Field("crnn", description="The architecture.")
    width_factor: float = Field(
        1, ge=1 / 64, le=8, description="Scales all channels and hidden sizes."
    )
    batch_norm: bool = Field(
        True, description="After every convolution, which learns far sooner; else as published."
    )
    shortcut: bool = Field(
        True, description="A path around the LSTMs, which shortens CTC's first plateau."
    )
    dropout: Share = Field(0, description="On the frames that enter each recurrent layer.")
    channels: Literal[1, 3] = Field(1, description="Grey or RGB.")
    image_height: Literal[32] = Field(32, description="Crops are resized to this height.")
    image_width: int | None = Field(
        None, ge=8, le=8192, description="And to this width; default one that suits the labels."
    )
    resize: Literal["pad", "stretch"] = Field(
        "pad", description="pad keeps a crop's proportions and repeats its last column."
    )
    jitter: float = Field(
        0, ge=0, le=2, description="The strength of random shifts, shears and contrast in training."
    )
    charset: Charset | None = Field(
        None,
        description="The characters in order, or 36 (0-9a-z), 62 (and A-Z) or 94 (and "
        "punctuation); default those of the training labels.",
    )
    max_length: int = Field(49, ge=1, le=1000, description="Longer training labels are skipped.")
    protocol: Literal["exact", "alnum"] = Field(
        "exact", description="alnum scores only letters and digits, without case, as papers do."
    )
    train_list: Line | None = Field(None, description="A file in the dataset; default by name.")
    validation_list: Line | None = Field(None, description="Likewise.")
    test_list: Line | None = Field(None, description="Likewise.")

    @field_validator("charset")
    @classmethod
    def _check_charset(cls, charset: Charset | None) -> Charset | None:
        if not isinstance(charset, str):
            return charset
        # Labels are composed, so the charset must be too; alone, or neighbours would merge.
        charset = "".join(unicodedata.normalize("NFC", character) for character in charset)
        if repeated := [c for c, count in Counter(charset).items() if count > 1]:
            raise ValueError(f"{repeated[0]!r} is in the charset twice")
        return charset

    def characters(self) -> str | None:
        return CHARSETS[self.charset] if isinstance(self.charset, int) else self.charset


_MODERN: dict[str, Any] = {
    "resize": "stretch",
    "dropout": 0.1,
    "jitter": 1,
    "optimizer": {"name": "adamw", "lr": 1e-3, "weight_decay": 0.05, "clip": 5},
    "schedule": {"name": "one_cycle", "warmup": "15%"},
    "evaluate_every": "10%",
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": _MODERN | {"steps": 20_000, "batch_size": 128, "evaluate_every": "5%"},
    "tiny": _MODERN
    | {
        "steps": 40,
        "batch_size": 16,
        "width_factor": 0.0625,
        "log_every": 10,
        "evaluate_every": "50%",
    },
    "small": _MODERN
    | {
        "steps": 2000,
        "batch_size": 32,
        "width_factor": 0.25,
        "optimizer": _MODERN["optimizer"] | {"lr": 3e-3},
    },
    "toolbox_crnn": {
        "steps": 800_000,
        "batch_size": 128,
        "batch_norm": False,
        "shortcut": False,
        "image_width": 256,
        "optimizer": {"name": "adam", "lr": 1e-3, "clip": 5},
        "log_every": 10,
        "evaluate_every": 2000,
    },
}
