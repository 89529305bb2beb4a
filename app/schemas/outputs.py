"""What a job leaves behind."""

from typing import Any

from pydantic import Field

from app.schemas.common import Answer, Result, Time
from app.tables import Status
from trainers.strict import StrictModel


class SeriesView(Answer):
    steps: list[int] = Field(examples=[[50, 100]])
    values: list[float | None] = Field(description="null if not finite.", examples=[[2.31, 0.84]])
    times: list[float] = Field(description="Unix seconds.", examples=[[1798880400.1, 1798880400.9]])


class MetricsView(Answer):
    status: Status
    series: dict[str, SeriesView]
    result: Result | None


class CheckpointView(Answer):
    step: int = Field(examples=[1800])
    best: bool
    last: bool
    periodic: bool
    size: int = Field(description="In bytes, with the optimizers' state.")
    created_at: Time


class ArtifactView(Answer):
    path: str = Field(examples=["predictions.jsonl"])
    size: int
    step: int | None


class Prediction(Answer):
    job: str = Field(examples=["3f9c2ab71d04"])
    result: Result | None = Field(description="Null while the job has not ended.")
    answers: list[dict[str, Any]] = Field(
        description="Up to 100 rows of the job's list of answers.",
        examples=[[{"file": "input.png", "text": "12.50", "confidence": 0.99}]],
    )
    files: dict[str, str] = Field(description="Each output's path, with a link that lasts an hour.")


class LinksRequest(StrictModel):
    expires_seconds: int = Field(
        3600, ge=1, le=7 * 24 * 3600, description="How long the links work.", examples=[600]
    )


class Links(Answer):
    """URLs that read this one job without a token."""

    events: str
    metrics: str
    logs: str
    weights: str
    artifacts: str = Field(description="For one file, put `/<path>` before the `?`.")
    link: str = Field(description="The value of the `link` parameter in each of them.")
    expires_at: Time
