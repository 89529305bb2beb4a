"""Sweeps as they are submitted and read."""

import json
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, computed_field, model_validator

from app.schemas.common import Answer, Time
from app.schemas.jobs import Failure, JobRequest, Label, Title
from app.tables import Goal, Sampler, SweepStatus, TrialStatus
from trainers.strict import StrictModel

MAX_TRIALS, MAX_KEYS, MAX_CHOICES = 1000, 16, 100
#: Of the space as JSON. Each trial repeats its part of it.
MAX_SPACE_BYTES = 2**14

End = Annotated[float, Field(ge=-1e15, le=1e15)]
AnyCase = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)


class Dimension(StrictModel):
    """The values that one key takes: `choices`, or a range with both of its ends."""

    choices: list[Any] | None = Field(
        None, min_length=1, max_length=MAX_CHOICES, description="The values to choose among."
    )
    low: End | None = Field(None, description="A range's least value.")
    high: End | None = Field(None, description="A range's greatest value.")
    log: bool = Field(False, description="Give each order of magnitude the same chance.")
    integer: bool = Field(
        False, description="Whole numbers only; set where the key takes no other."
    )

    @model_validator(mode="before")
    @classmethod
    def _check_shape(cls, given: Any) -> Any:
        if not isinstance(given, dict | cls):
            raise ValueError('give {"choices": […]}, or {"low": …, "high": …}')
        return given

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if self.choices:
            if self.low is not None or self.high is not None or self.log or self.integer:
                raise ValueError("give either choices, or a range")
            for at, choice in enumerate(self.choices):
                if choice in self.choices[:at]:
                    raise ValueError(f"{json.dumps(choice)} is among the choices twice")
        elif self.low is None or self.high is None:
            raise ValueError("give choices, or both low and high")
        elif self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) should be below high ({self.high:g})")
        elif self.log and self.low <= 0:
            raise ValueError(f"a log range needs a low above 0, not {self.low:g}")
        elif self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise ValueError("an integer range needs whole numbers as low and high")
        return self


class SweepRequest(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "job": {"trainer": "text_recognition", "dataset": "words", "preset": "small"},
                    "space": {
                        "optimizer.lr": {"low": 0.0001, "high": 0.01, "log": True},
                        "batch_size": {"choices": [16, 32]},
                    },
                    "metric": "validation/accuracy",
                    "goal": "max",
                    "trials": 12,
                    "parallel": 2,
                }
            ]
        }
    )

    job: JobRequest = Field(description="What each trial runs, but for the keys of `space`.")
    space: dict[Label, Dimension] = Field(
        min_length=1, max_length=MAX_KEYS, description="By dotted config key."
    )
    metric: Label | None = Field(None, description="Default: the trainer's main validation score.")
    goal: Annotated[Goal | None, AnyCase] = Field(None, description="Default: the trainer's.")
    sampler: Annotated[Sampler, AnyCase] = Field(
        "tpe", description="tpe learns from earlier trials; grid runs every combination."
    )
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS, description="Default: 12, or the grid.")
    parallel: int = Field(1, ge=1, le=256, description="Trials queued or running at a time.")
    prune: bool = Field(True, description="Stop weak trials early. A grid never does.")
    seed: int | None = Field(None, ge=0, lt=2**31, description="The sampler's; default a new one.")
    name: Title = None

    @model_validator(mode="after")
    def _check_space(self) -> Self:
        if len(json.dumps([each.choices for each in self.space.values()])) > MAX_SPACE_BYTES:
            raise ValueError(f"the space's choices can be at most {MAX_SPACE_BYTES} bytes of JSON")
        return self


class ResolvedSweep(Answer):
    """A request with its defaults filled in."""

    name: str | None
    job: dict[str, Any]
    space: dict[str, dict[str, Any]]
    metric: str = Field(examples=["validation/accuracy"])
    goal: Goal
    sampler: Sampler
    total_trials: int
    parallel: int
    prune: bool
    seed: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warning(self) -> str | None:
        if self.metric.startswith("test/"):
            return "trials are ranked on test data, so the best one's test score is optimistic"
        return None


class SweepSummary(ResolvedSweep):
    id: str = Field(examples=["9b1e04c7d2a5"])
    owner: str = Field(examples=["admin"])
    status: SweepStatus
    error: Failure | None
    ended_trials: int = 0
    best: str | None = Field(None, description="The best trial's job.", examples=["3f9c2ab71d04"])
    best_value: float | None = None
    created_at: Time
    finished_at: Time | None


class TrialView(Answer):
    number: int
    job: str | None = Field(description="Null if it was deleted, or its config refused.")
    status: TrialStatus
    params: dict[str, Any] = Field(examples=[{"optimizer.lr": 0.0031}])
    value: float | None = Field(description="The metric, at its best checkpoint.")
    step: int
    total_steps: int | None
    error: Failure | None


class Spread(Answer):
    mean: float
    std: float | None = Field(description="The sample standard deviation; null for one value.")
    count: int


class GridRow(Answer):
    """The trials that differ only in `seed`."""

    params: dict[str, Any]
    trials: list[int]
    scores: dict[str, Spread] = Field(description="Over those that succeeded.")


class SweepView(SweepSummary):
    trials: list[TrialView]
    table: list[GridRow] | None = Field(description="A grid's, with the best mean first.")
