"""What a job can name: datasets and trainers."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from app.schemas.common import Answer, Time
from trainers.strict import Line, StrictModel, expecting

DatasetName = Annotated[
    Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")],
    expecting("up to 100 letters, digits, dots, dashes and underscores"),
]


class DatasetRequest(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"name": "words", "sample": "text_recognition"},
                {"name": "receipts", "path": "/data/receipts"},
            ]
        }
    )

    name: DatasetName
    path: Line | None = Field(None, description="A folder that the server and workers can read.")
    sample: Line | None = Field(None, description="Or a trainer to generate sample data for.")

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.path is None) == (self.sample is None):
            raise ValueError("give either path or sample; an archive goes to PUT /datasets/{name}")
        return self


class DatasetView(Answer):
    name: str = Field(examples=["words"])
    source: Literal["path", "sample", "upload"]
    path: str | None
    owner: str
    created_at: Time


class TrainerView(Answer):
    name: str = Field(examples=["text_recognition"])
    summary: str
    presets: dict[str, dict[str, Any]]
    best: dict[str, Literal["max", "min"]] = Field(description="What picks the best checkpoint.")
    layouts: list[str]
    config_schema: dict[str, Any] = Field(description="JSON Schema.")
