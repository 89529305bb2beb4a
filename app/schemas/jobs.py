"""Jobs as they are submitted, changed and read."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from app.schemas.common import Answer, Result, Time
from app.tables import Outcome, Status, StopRequest
from trainers.config import Kind
from trainers.strict import Line, StrictModel

Label = Annotated[Line, Field(max_length=200)]
Tags = Annotated[list[Label], Field(max_length=50)]
Priority = Annotated[int, Field(ge=-1000, le=1000, description="A higher one goes first.")]
Timeout = Annotated[float, Field(gt=0, description="Counts running time, over all attempts.")]


class Resources(StrictModel):
    device: Literal["auto", "cuda", "cpu"] = Field(
        "auto", description="auto takes a GPU if any worker has one."
    )
    devices: Literal[1] = Field(1, description="GPUs or CPU slots on each node.")
    nodes: Literal[1] = Field(1, description="Machines.")
    worker: Label | None = Field(None, description="Run only on the worker of this name.")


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

    kind: Kind = "train"
    trainer: Label | None = Field(None, description="Taken from `weights` when left out.")
    dataset: Line | None = Field(None, description="A registered name, or an absolute path.")
    preset: Label | None = Field(None, description="A recipe that the trainer lists.")
    config: dict[str, Any] = Field({}, description="Values laid over the preset.")
    weights: Label | None = Field(
        None,
        description="A model's name, or a job's id, alone or with `@best`, `@last` or `@<step>`.",
    )
    resources: Resources = Resources()
    name: Label | None = None
    tags: Tags = []
    priority: Priority = 0
    max_retries: int = Field(3, ge=0, le=1000, description="For crashes in a row without progress.")
    timeout_seconds: Timeout | None = None


class JobChanges(StrictModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "baseline", "priority": 5}]})

    name: Label | None = None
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


class AttemptView(Answer):
    number: int
    worker: str
    device: str = Field(examples=["cuda:0"])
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
    progress: Progress
    latest: dict[str, float | None] = Field(examples=[{"train/loss": 0.031}])
    result: Result | None = Field(examples=[{"test/accuracy": 0.97, "best_step": 1800}])
    error: Failure | None
    attempts: list[AttemptView]
    created_at: Time
    started_at: Time | None
    finished_at: Time | None


class JobView(ResolvedJob, JobState):
    pass
