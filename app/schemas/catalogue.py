"""What a job can name: datasets, models and trainers."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from app.schemas.common import Answer, Result, Time
from app.tables import Goal
from trainers.strict import Line, StrictModel, expecting

Name = Annotated[
    Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")],
    expecting("up to 100 letters, digits, dots, dashes and underscores"),
]


def _refuse_job_id(name: str) -> str:
    if re.fullmatch("[0-9a-f]{12}", name):
        raise ValueError("this reads as a job's id; pick another name")
    return name


ModelName = Annotated[Name, AfterValidator(_refuse_job_id)]


class DatasetRequest(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"name": "words", "sample": "text_recognition"},
                {"name": "receipts", "path": "/data/receipts"},
            ]
        }
    )

    name: Name = Field(description="What jobs give as their `dataset`.")
    path: Line | None = Field(None, description="A folder that the server and workers can read.")
    sample: Line | None = Field(None, description="Or a trainer to generate sample data for.")
    follow_links: bool = Field(False, description="Let members use a folder whose links lead out.")

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.path is None) == (self.sample is None):
            raise ValueError("give either path or sample; an archive goes to PUT /datasets/{name}")
        return self


class DatasetView(Answer):
    name: str = Field(examples=["words"])
    source: Literal["path", "sample", "upload", "input"]
    path: str | None
    follow_links: bool
    owner: str
    created_at: Time


class ModelRequest(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "receipts-v1", "weights": "3f9c2ab71d04"}]}
    )

    name: ModelName = Field(description="What jobs give as their `weights`.")
    weights: Line = Field(description="A job's id, alone or with `@best`, `@last` or `@<step>`.")


class ModelView(Answer):
    name: str = Field(examples=["receipts-v1"])
    source: Literal["job", "upload"]
    trainer: str | None = Field(description="Null for a trunk or an encoder that a config names.")
    imported: bool = Field(description="Published files, which each job converts.")
    config: dict[str, Any] | None
    job: str | None
    step: int | None
    dataset: str | None
    fingerprint: dict[str, Any] | None = Field(description="Of the data that it was trained on.")
    versions: dict[str, str] | None = Field(description="Of the libraries that trained it.")
    scores: Result | None
    size: int
    owner: str
    created_at: Time


class TrainerView(Answer):
    name: str = Field(examples=["text_recognition"])
    summary: str
    presets: dict[str, dict[str, Any]]
    best: dict[str, Goal] = Field(description="What picks the best checkpoint.")
    layouts: list[str]
    predicts_from: Literal["image", "prompt", "files"] | None = Field(
        description="What POST /predict takes."
    )
    has_sample: bool = Field(description="Whether POST /datasets can generate data for it.")
    version: str | None = Field(description="A digest of a plugin's code; null if built in.")
    exports: bool = Field(description="Whether an export job can write its models as ONNX.")
    config_schema: dict[str, Any] = Field(description="JSON Schema.")
