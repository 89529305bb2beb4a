"""Settings of the motion evaluator."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from trainers.config import Share, Span
from trainers.references import Reference
from trainers.strict import Line
from trainers.text_to_motion.config import MotionConfig

NO_PREDICTIONS = "an evaluator predicts nothing; name it as a text_to_motion job's config.evaluator"


class MotionEvaluatorConfig(MotionConfig):
    model_keys: ClassVar[frozenset[str]] = frozenset({"fps", "feat_bias", "width", "glove"})

    width: int = Field(
        512, ge=1, le=4096, description="Of embeddings and layers; the motion GRU has twice that."
    )
    dropout: Share = Field(0.2, description="In the movement encoder.")
    glove: Annotated[Line | None, Reference(carried=True)] = Field(
        None, description="A folder with the our_vab_* word vectors; by default they are learnt."
    )
    movement_for: Span | None = Field(
        "10%", description="The first stage, which trains the movement encoder; null skips it."
    )
    movement_batch_size: int = Field(
        128, ge=1, le=2**16, description="Windows of 24 frames in a step of that stage."
    )

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.batch_size // self.accumulate < 2:
            raise ValueError("false pairs need batch_size to be at least twice accumulate")
        return self
