"""Jobs as they are submitted, changed and read."""

from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, ConfigDict, Field, model_validator

from app.schemas.common import Answer, Result, Time
from app.tables import Goal, Outcome, Standing, Status, StopRequest
from trainers.config import Kind
from trainers.strict import Line, StrictModel, expecting

Label = Annotated[Line, Field(max_length=200)]
Title = Annotated[Label | None, Field(description="For people; it need not be unique.")]
Tags = Annotated[list[Label], Field(max_length=50, description="To find the job by.")]
Priority = Annotated[int, Field(ge=-1000, le=1000, description="A higher one goes first.")]
Timeout = Annotated[float, Field(gt=0, description="Counts running time, over all attempts.")]
Devices = Annotated[
    Annotated[int, Field(ge=1, le=64)] | Annotated[float, Field(ge=0.25, le=0.5, multiple_of=0.25)],
    expecting("0.25, 0.5, or a whole number from 1 to 64"),
]


class Resources(StrictModel):
    """Where a job runs."""

    device: Literal["auto", "cuda", "cpu"] = Field(
        "auto", description="auto takes a GPU if a worker with the trainer has one."
    )
    devices: Devices = Field(1, description="GPUs or CPU slots on each node, or a share of a GPU.")
    nodes: int = Field(1, ge=1, le=256, description="Workers.")
    worker: Label | None = Field(None, description="Run only on the worker of this name.")

    @model_validator(mode="after")
    def _check_nodes(self) -> Self:
        if self.nodes > 1 and (self.worker or self.devices < 1):
            raise ValueError("a job on several nodes takes whole devices, and names no worker")
        return self


class JobRequest(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "trainer": "text_recognition",
                    "dataset": "words",
                    "preset": "small",
                    "config": {"steps": 1500, "optimizer": {"lr": 0.002}},
                },
                {"kind": "evaluate", "weights": "3f9c2ab71d04"},
                {"kind": "predict", "weights": "3f9c2ab71d04@last", "dataset": "/data/crops"},
            ]
        }
    )

    kind: Kind = Field("train", description="All but `train` need `weights`.")
    trainer: Label | None = Field(None, description="Taken from `weights` when left out.")
    dataset: Line | None = Field(None, description="A registered name, or an absolute path.")
    preset: Label | None = Field(None, description="A recipe that the trainer lists.")
    config: dict[str, Any] = Field({}, description="Values laid over the preset.")
    weights: Label | None = Field(
        None,
        description="A model's name, or a job's id, alone or with `@best`, `@last` or `@<step>`.",
    )
    resources: Resources = Resources()
    name: Title = None
    tags: Tags = []
    priority: Priority = 0
    max_retries: int = Field(3, ge=0, le=1000, description="For crashes in a row without progress.")
    timeout_seconds: Timeout | None = None


class JobChanges(StrictModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "baseline", "priority": 5}]})

    name: Title = None
    tags: Tags = []
    priority: Priority = 0


class ResumeRequest(StrictModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"config": {"steps": 5000}}]})

    config: dict[str, Any] = Field({}, description="A new length, `accumulate` or intervals.")
    resources: Resources = Resources()
    timeout_seconds: Timeout | None = None


class Progress(Answer):
    phase: str | None = Field(None, examples=["training"])
    step: int = 0
    total_steps: int | None = None
    steps_per_epoch: int | None = None
    epoch: float | None = None
    phase_done: float | None = Field(None, description="0 to 1, in phases other than training.")
    samples_per_second: float | None = None
    eta_seconds: float | None = None


class Failure(Answer):
    code: str = Field(examples=["diverged"])
    message: str


class NodeView(Answer):
    worker: str
    devices: list[str] = Field(examples=[["cuda:0", "cuda:1"]])


class AttemptView(Answer):
    number: int
    worker: str = Field(description="The first node's, as `device` is.")
    device: str = Field(examples=["cuda:0"])
    nodes: list[NodeView] = Field(validation_alias=AliasChoices("nodes", "seats"))
    from_step: int | None = Field(description="The checkpoint that it started from; 0 for none.")
    started_at: Time
    ended_at: Time | None
    outcome: Outcome | None
    detail: str | None


class ResolvedJob(Answer):
    """A request with its defaults filled in."""

    kind: Kind
    trainer: str = Field(examples=["text_recognition"])
    dataset: str | None = Field(examples=["words"])
    preset: str | None = Field(examples=["small"])
    config: dict[str, Any]
    weights: str | None
    resources: Resources
    name: str | None
    tags: list[str]
    priority: int
    max_retries: int
    timeout_seconds: float | None


class JobState(Answer):
    id: str = Field(examples=["3f9c2ab71d04"])
    owner: str = Field(examples=["admin"])
    status: Status
    stopping: StopRequest | None = Field(description="Asked for, and waiting for the checkpoint.")
    waiting_for: str | None = Field(None, description="Why the job is still queued.")
    sweep: str | None = Field(description="The sweep that it is a trial of.")
    standing: Standing | None = Field(description="Why its sweep has paused or cancelled it.")
    progress: Progress
    latest: dict[str, float | None] = Field(examples=[{"train/loss": 0.031}])
    result: Result | None = Field(examples=[{"test/accuracy": 0.97, "best_step": 1800}])
    error: Failure | None
    attempts: list[AttemptView]
    created_at: Time
    started_at: Time | None
    finished_at: Time | None


class Best(Answer):
    name: str = Field(examples=["validation/accuracy"])
    value: float
    goal: Goal


class JobView(ResolvedJob, JobState):
    best: Best | None = Field(None, description="The score of `result` that the trainer goes by.")
