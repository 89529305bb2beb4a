"""Shapes that several answers share."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")

#: Stored as Unix seconds, shown in UTC.
Time = datetime
Result = dict[str, int | float | str | None]


class Answer(BaseModel):
    model_config = ConfigDict(
        from_attributes=True, json_schema_serialization_defaults_required=True
    )


class Page(Answer, Generic[T]):
    items: list[T]
    next: str | None = Field(None, description="Pass as `cursor` to get the next page.")


class FieldError(Answer):
    path: str = Field(examples=["config.optimizer.lr"])
    message: str = Field(examples=["Input should be greater than 0"])


class ProblemDetails(Answer):
    status: int = Field(examples=[422])
    title: str = Field(examples=["Unprocessable Entity"])
    code: str = Field(description="Stable, for programs.", examples=["invalid"])
    detail: str = Field(description="What was wrong, and what to do.")
    errors: list[FieldError] = []


def finite(values: Mapping[str, T]) -> dict[str, T | None]:
    """JSON has no NaN or infinity."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }
