"""Settings of text recognition."""

import math
import string
import unicodedata
from collections import Counter
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from trainers.config import Share, Split, TrainerConfig
from trainers.strict import Line, StrictModel, expecting

_LOWER = string.digits + string.ascii_lowercase
_CASED = _LOWER + string.ascii_uppercase
CHARSETS = {36: _LOWER, 62: _CASED, 94: _CASED + string.punctuation}

Network = Literal["crnn", "grcnn", "fan", "sar", "dan", "satrn"]
#: A CTC network has a frame for every four columns of pixels, and this many more.
EXTRA_FRAMES: dict[Network, int] = {"crnn": -1, "grcnn": 1}
DAN_WIDTH_MULTIPLE = 64

Charset = Annotated[
    Literal[36, 62, 94] | Annotated[str, Field(min_length=1, max_length=100_000)],
    expecting("36, 62, 94 or a string of characters"),
]


class SourceConfig(StrictModel):
    path: Line = Field(description="A label file, or a folder to search, in the dataset.")
    ratio: float | None = Field(
        None, gt=0, le=1, description="Its share of every training batch; default by its size."
    )
    image_root: Line | None = Field(
        None, description="The folder that a list's paths start from; default found by trying."
    )


def _spell_out(sources: Any) -> Any:
    listed = sources if isinstance(sources, list) else [sources]
    return [{"path": each} if isinstance(each, str) else each for each in listed]


Sources = Annotated[
    list[SourceConfig],
    Field(max_length=1000),
    BeforeValidator(_spell_out, json_schema_input_type=str | list[str | SourceConfig]),
]


class TextRecognitionConfig(TrainerConfig):
    model_keys: ClassVar[frozenset[str]] = frozenset(
        {
            "network",
            "width_factor",
            "batch_norm",
            "shortcut",
            "encoder_layers",
            "decoder_layers",
            "heads",
            "channels",
            "image_height",
            "image_width",
            "resize",
            "turn_tall",
            "charset",
            "use_space_char",
            "max_length",
        }
    )
    dataset_keys: ClassVar[frozenset[str]] = frozenset(
        {"train_sources", "validation_sources", "test_sources", "dictionary", "usage_ratio"}
    )

    network: Network = Field("crnn", description="crnn and grcnn use CTC, the others attention.")
    width_factor: float = Field(
        1, ge=1 / 64, le=8, description="Scales all channels and hidden sizes."
    )
    batch_norm: bool = Field(
        True, description="CTC: after every convolution, which learns sooner; else as published."
    )
    shortcut: bool = Field(
        True, description="CTC: a path around the LSTMs, which shortens the first plateau."
    )
    encoder_layers: int = Field(12, ge=1, le=48, description="SATRN.")
    decoder_layers: int = Field(6, ge=1, le=48, description="SATRN.")
    heads: int = Field(8, ge=1, le=64, description="SATRN's attention heads.")
    dropout: Share = Field(0, description="The rate of all of the network's dropout.")

    channels: Literal[1, 3] = Field(1, description="Grey or RGB.")
    image_height: int = Field(
        32, ge=8, le=256, description="Crops are resized to this; only SAR and SATRN take another."
    )
    image_width: int | None = Field(
        None, ge=8, le=8192, description="And to this width; default one that suits the labels."
    )
    resize: Literal["pad", "stretch"] = Field(
        "pad", description="pad keeps a crop's proportions and repeats its last column."
    )
    turn_tall: bool = Field(False, description="Turn crops that are taller than wide to the left.")
    jitter: float = Field(
        0, ge=0, le=2, description="The strength of random shifts, shears and contrast in training."
    )
    distort: float = Field(
        0, ge=0, le=1, description="The share of training crops that get blur, noise or the like."
    )

    charset: Charset | None = Field(
        None,
        description="The characters in order, or 36 (0-9a-z), 62 (and A-Z) or 94 (and "
        "punctuation); default the dataset's dictionary, else those of the training labels.",
    )
    dictionary: Annotated[Line | Literal[False] | None, expecting("a file's path or false")] = (
        Field(None, description="A file of characters, in place of charset; false ignores any.")
    )
    use_space_char: bool | None = Field(
        None, description="Add a space to the charset; default to a dictionary if labels need it."
    )
    unknown_characters: Literal["skip", "strip"] = Field(
        "skip", description="Skip a training label with one, or strip the character from it."
    )
    max_length: int = Field(49, ge=1, le=1000, description="Longer training labels are skipped.")
    protocol: Literal["exact", "alnum"] = Field(
        "exact", description="alnum scores only letters and digits, without case, as papers do."
    )

    train_sources: Sources | None = Field(None, description="Default: found by their names.")
    validation_sources: Sources | None = Field(None, description="Likewise; [] for none.")
    test_sources: Sources | None = Field(None, description="Likewise; [] for none.")
    usage_ratio: float = Field(
        1, gt=0, le=1, description="Keep only this first part of each training source."
    )
    validation_limit: int = Field(
        10_000, ge=1, description="About the most crops that validation_share holds out."
    )
    cache_megabytes: float = Field(
        1024, ge=0, description="Sources that fit are decoded once; the rest, batch by batch."
    )

    @field_validator("charset")
    @classmethod
    def _check_charset(cls, charset: Charset | None) -> Charset | None:
        if not isinstance(charset, str):
            return charset
        # Labels are composed, so the charset must be too.
        charset = unicodedata.normalize("NFC", charset)
        if repeated := [c for c, count in Counter(charset).items() if count > 1]:
            raise ValueError(f"{repeated[0]!r} is in the charset twice")
        return charset

    @field_validator("train_sources")
    @classmethod
    def _check_ratios(cls, sources: list[SourceConfig] | None) -> list[SourceConfig] | None:
        ratios = [source.ratio for source in sources or [] if source.ratio]
        if ratios and len(ratios) < len(sources or []):
            raise ValueError("give every source a ratio, or none")
        if ratios and not math.isclose(sum(ratios), 1, abs_tol=0.05):
            raise ValueError(f"ratios are shares of a batch and add up to 1, not {sum(ratios):g}")
        return sources

    @field_validator("validation_sources", "test_sources")
    @classmethod
    def _refuse_ratios(cls, sources: list[SourceConfig] | None) -> list[SourceConfig] | None:
        if any(source.ratio for source in sources or []):
            raise ValueError("only training sources take a ratio")
        return sources

    @model_validator(mode="after")
    def _check_input_size(self) -> Self:
        if self.image_height != 32 and self.network not in ("sar", "satrn"):
            raise ValueError(f"{self.network} needs image_height 32, not {self.image_height}")
        if self.network == "dan" and (self.image_width or 0) % DAN_WIDTH_MULTIPLE:
            raise ValueError(
                f"dan needs an image_width that is a multiple of {DAN_WIDTH_MULTIPLE}, "
                f"not {self.image_width}"
            )
        return self

    def characters(self) -> str | None:
        return CHARSETS[self.charset] if isinstance(self.charset, int) else self.charset

    def sources(self, split: Split) -> list[SourceConfig] | None:
        named: list[SourceConfig] | None = getattr(self, f"{split}_sources")
        return named

    def scaled(self, channels: int, multiple: int = 1) -> int:
        """A published layer's size under the width factor."""
        return max(1, round(channels * self.width_factor / multiple)) * multiple

    def frames(self, image_width: int) -> int | None:
        """How many frames CTC has to spell a label in; None under attention."""
        extra = EXTRA_FRAMES.get(self.network)
        return None if extra is None else image_width // 4 + extra

    def width_for(self, frames: int) -> int:
        """The least image width that gives a CTC network this many frames."""
        return 4 * (frames - EXTRA_FRAMES[self.network])
