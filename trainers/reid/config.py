"""Settings of re-identification."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from trainers.config import Share, TrainerConfig
from trainers.references import Reference
from trainers.strict import Line

Network = Literal["resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "inception"]
Loss = Literal["strong", "softmax", "oim", "triplet"]
Distance = Literal["euclidean", "cosine", "kissme"]

#: The most identities that validation_share holds out.
VALIDATION_IDENTITIES = 100
PUBLISHED_FEATURES: dict[Loss, int] = {"strong": 0, "softmax": 128, "oim": 128, "triplet": 1024}
PUBLISHED_DROPOUT: dict[Loss, float] = {"strong": 0, "softmax": 0.5, "oim": 0.5, "triplet": 0}


class ReidConfig(TrainerConfig):
    model_keys: ClassVar[frozenset[str]] = frozenset(
        {
            "network",
            "pretrained",
            "width_factor",
            "last_stride",
            "pooling",
            "loss",
            "features",
            "image_height",
            "image_width",
        }
    )
    dataset_keys: ClassVar[frozenset[str]] = frozenset({"cuhk03_crops"})
    smallest_part: ClassVar[int] = 2  # For the head's batch norm.

    network: Network = Field("resnet50", description="The trunk.")
    pretrained: Annotated[Line | None, Reference(carried=True)] = Field(
        "auto",
        description="A ResNet's ImageNet weights: a Hugging Face name, an uploaded model or a "
        "path. auto takes torchvision's original ones from the hub; null starts from scratch.",
    )
    width_factor: float = Field(1, ge=1 / 32, le=4, description="inception: scales all channels.")
    last_stride: Literal[1, 2] = Field(1, description="ResNet: the stride of the last stage.")
    pooling: Literal["average", "gem"] = Field(
        "average", description="gem is the cube root of the mean cube, which favours strong signs."
    )
    features: int | None = Field(
        None, ge=0, le=8192, description="The layer after pooling; 0 for none, default by loss."
    )
    dropout: Share | None = Field(None, description="On the embedding; default by loss.")
    trunk_lr_factor: float = Field(
        1, gt=0, le=1, description="The share of the learning rate that the trunk gets."
    )

    loss: Loss = Field(
        "strong", description="strong is cross-entropy, triplet and centre loss around a BNNeck."
    )
    images_per_identity: int = Field(
        4, ge=2, le=256, description="strong and triplet: the K of a P×K batch."
    )
    margin: float = Field(0.3, ge=0, le=100, description="strong and triplet: the triplet margin.")
    label_smoothing: Share = Field(0.1, description="strong and softmax: of the cross-entropy.")
    centre_weight: float = Field(5e-4, ge=0, le=1, description="strong: of the centre loss.")
    oim_scale: float = Field(30, gt=0, le=1000, description="oim: turns cosines into logits.")
    oim_momentum: Share = Field(0.5, description="oim: the share of its row that an update keeps.")

    image_height: int | None = Field(
        None, ge=32, le=1024, description="Images are resized to this; default 256, inception 144."
    )
    image_width: int | None = Field(
        None, ge=16, le=1024, description="And to this width; default 128, inception 56."
    )
    crop: Literal["shift", "zoom"] = Field(
        "shift", description="Training images are moved by up to `padding`, or a part is enlarged."
    )
    padding: int = Field(10, ge=0, le=256, description="shift: the furthest move, in pixels.")
    erasing: float = Field(
        0.5, ge=0, le=1, description="The share of training images that lose a random rectangle."
    )

    retrieve_with: Literal["embedding", "logits"] = Field(
        "embedding", description="softmax: open-reid ranks by the logits."
    )
    mirror_average: bool = Field(
        False,
        description="Outside training, average the features of an image and its mirror image.",
    )
    distance: Distance = Field(
        "euclidean", description="euclidean is squared; kissme is fitted on the training images."
    )
    rerank: bool = Field(False, description="Re-rank by k-reciprocal neighbours.")
    rerank_k1: int = Field(20, ge=1, le=64, description="Neighbours that may be reciprocal.")
    rerank_k2: int = Field(6, ge=1, le=16, description="Neighbours that are averaged.")
    rerank_lambda: float = Field(0.3, ge=0, le=1, description="The plain distance's share.")
    matches: int = Field(10, ge=1, le=1000, description="How many predict lists for each query.")

    validation_share: Share = Field(
        0.2,
        description="Training identities held out where there is no validation split, "
        f"but at most {VALIDATION_IDENTITIES}.",
    )
    cuhk03_crops: Literal["detected", "labeled"] = Field(
        "detected", description="Which of CUHK03-NP's two folders to use."
    )

    @model_validator(mode="after")
    def _choose_pretrained(self) -> Self:
        is_resnet = self.network != "inception"
        if self.pretrained == "auto":
            self.pretrained = f"timm/{self.network}.tv_in1k" if is_resnet else None
        if self.pretrained and not is_resnet:
            raise ValueError("inception is trained from scratch; set pretrained to null")
        named = re.match(r"timm/(resnet[0-9]+)\.", self.pretrained or "")
        if named and named[1] != self.network:
            raise ValueError(f'{self.pretrained} is no {self.network}; set pretrained to "auto"')
        return self

    @model_validator(mode="after")
    def _check_loss(self) -> Self:
        if self.retrieve_with == "logits" and self.loss != "softmax":
            raise ValueError(f"retrieve_with can be logits only with softmax, not {self.loss}")
        least = 2 * self.images_per_identity if self.mines_triplets else 2
        if self.batch_size < least * self.accumulate:
            what = "two identities" if self.mines_triplets else "two images"
            raise ValueError(
                f"each of a batch's parts (accumulate) needs {what}, "
                f"so batch_size must be at least {least * self.accumulate}"
            )
        if self.mines_triplets and self.batch_size % self.images_per_identity:
            raise ValueError(
                f"batch_size must be a multiple of images_per_identity ({self.images_per_identity})"
            )
        return self

    @property
    def mines_triplets(self) -> bool:
        return self.loss in ("strong", "triplet")

    @property
    def identities_per_batch(self) -> int:
        return self.batch_size // self.images_per_identity

    @property
    def head_features(self) -> int:
        return PUBLISHED_FEATURES[self.loss] if self.features is None else self.features

    @property
    def head_dropout(self) -> float:
        return PUBLISHED_DROPOUT[self.loss] if self.dropout is None else self.dropout

    @property
    def image_size(self) -> tuple[int, int]:
        """Height and width."""
        height, width = (144, 56) if self.network == "inception" else (256, 128)
        return self.image_height or height, self.image_width or width
