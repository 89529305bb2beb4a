"""The API's requests and answers. They are plain dicts, so pandas and json take them as is."""

from collections.abc import Callable
from typing import Any, Literal, NotRequired, Required, TypedDict

Kind = Literal["train", "evaluate", "predict", "export"]
Status = Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
SweepStatus = Literal["running", "succeeded", "failed", "cancelled"]
Sampler = Literal["tpe", "random", "grid"]
Standing = Literal["waiting", "pruned"]
Role = Literal["viewer", "member", "admin"]
Result = dict[str, Any]
#: `step`, `time`, and the value of each series that has one at that step.
Row = dict[str, float]
#: Told what is being done ("reading", "uploading", "downloading"), its bytes so far, and of all.
OnProgress = Callable[[str, int, int], None]

FINAL = "succeeded", "failed", "cancelled"


class Resources(TypedDict, total=False):
    device: Literal["auto", "cuda", "cpu"]
    devices: float
    nodes: int
    worker: str | None


class JobChanges(TypedDict, total=False):
    name: str | None
    tags: list[str]
    priority: int


class ResumeRequest(TypedDict, total=False):
    config: dict[str, Any]
    resources: Resources
    timeout_seconds: float | None


class JobRequest(JobChanges, ResumeRequest, total=False):
    kind: Kind
    trainer: str | None
    dataset: str | None
    preset: str | None
    weights: str | None
    max_retries: int


class FieldError(TypedDict):
    path: str
    message: str


class Failure(TypedDict):
    code: str
    message: str


class Progress(TypedDict):
    phase: str | None
    step: int
    total_steps: int | None
    steps_per_epoch: int | None
    epoch: float | None
    phase_done: float | None
    samples_per_second: float | None
    eta_seconds: float | None


class Best(TypedDict):
    name: str
    value: float
    goal: Literal["max", "min"]


class Node(TypedDict):
    worker: str
    devices: list[str]


class Attempt(TypedDict):
    number: int
    worker: str
    device: str
    nodes: list[Node]
    from_step: int | None
    started_at: str
    ended_at: str | None
    outcome: str | None
    detail: str | None


class ResolvedJob(TypedDict):
    kind: Kind
    trainer: str
    dataset: str | None
    preset: str | None
    config: dict[str, Any]
    weights: str | None
    resources: Resources
    name: str | None
    tags: list[str]
    priority: int
    max_retries: int
    timeout_seconds: float | None


class Job(ResolvedJob):
    id: str
    owner: str
    status: Status
    stopping: Literal["pause", "cancel"] | None
    waiting_for: str | None
    sweep: str | None
    standing: Standing | None
    progress: Progress
    latest: dict[str, float | None]
    best: Best | None
    result: Result | None
    error: Failure | None
    attempts: list[Attempt]
    created_at: str
    started_at: str | None
    finished_at: str | None


class Dimension(TypedDict, total=False):
    choices: list[Any]
    low: float
    high: float
    log: bool
    integer: bool


class SweepRequest(TypedDict, total=False):
    job: Required[JobRequest]
    space: Required[dict[str, Dimension]]
    metric: str | None
    goal: Literal["max", "min"] | None
    sampler: Sampler
    trials: int | None
    parallel: int
    prune: bool
    seed: int | None
    name: str | None


class ResolvedSweep(TypedDict):
    name: str | None
    job: JobRequest
    space: dict[str, Dimension]
    metric: str
    goal: Literal["max", "min"]
    sampler: Sampler
    total_trials: int
    parallel: int
    prune: bool
    seed: int
    warning: str | None


class SweepSummary(ResolvedSweep):
    id: str
    owner: str
    status: SweepStatus
    error: Failure | None
    ended_trials: int
    best: str | None
    best_value: float | None
    created_at: str
    finished_at: str | None


class Trial(TypedDict):
    number: int
    job: str | None
    status: Status | Standing | Literal["deleted"]
    params: dict[str, Any]
    value: float | None
    step: int
    total_steps: int | None
    error: Failure | None


class Spread(TypedDict):
    mean: float
    std: float | None
    count: int


class GridRow(TypedDict):
    params: dict[str, Any]
    trials: list[int]
    scores: dict[str, Spread]


class Sweep(SweepSummary):
    trials: list[Trial]
    table: list[GridRow] | None


class _Numbered(TypedDict):
    #: Give it to `Client.events` as `after` to go on from here.
    id: int


class StatusEvent(_Numbered):
    type: Literal["status"]
    status: Status
    reason: str | None


class ProgressEvent(_Numbered, Progress):
    type: Literal["progress"]


class MetricsEvent(_Numbered):
    type: Literal["metrics"]
    step: int
    time: float
    values: dict[str, float | None]


class CheckpointEvent(_Numbered):
    type: Literal["checkpoint"]
    step: int
    best: bool


class ArtifactEvent(_Numbered):
    type: Literal["artifact"]
    path: str
    size: int
    step: int | None


class RewindEvent(_Numbered):
    type: Literal["rewind"]
    step: int


class NoticeEvent(_Numbered):
    type: Literal["notice"]
    message: str


class EndEvent(_Numbered):
    type: Literal["end"]
    status: Status | Literal["deleted"]
    result: Result | None
    error: Failure | None


Event = (
    StatusEvent
    | ProgressEvent
    | MetricsEvent
    | CheckpointEvent
    | ArtifactEvent
    | RewindEvent
    | NoticeEvent
    | EndEvent
)


class Checkpoint(TypedDict):
    step: int
    best: bool
    last: bool
    periodic: bool
    size: int
    created_at: str


class Artifact(TypedDict):
    path: str
    size: int
    step: int | None


class Prediction(TypedDict):
    job: str
    result: Result | None
    answers: list[dict[str, Any]]
    files: dict[str, str]


class Dataset(TypedDict):
    name: str
    source: str
    path: str | None
    follow_links: bool
    owner: str
    created_at: str


class Model(TypedDict):
    name: str
    source: Literal["job", "upload"]
    trainer: str | None
    imported: bool
    config: dict[str, Any] | None
    job: str | None
    step: int | None
    dataset: str | None
    fingerprint: dict[str, Any] | None
    versions: dict[str, str] | None
    scores: Result | None
    size: int
    owner: str
    created_at: str


class Trainer(TypedDict):
    name: str
    summary: str
    presets: dict[str, dict[str, Any]]
    best: dict[str, Literal["max", "min"]]
    layouts: list[str]
    predicts_from: Literal["image", "prompt", "files"] | None
    has_sample: bool
    version: str | None
    exports: bool
    config_schema: dict[str, Any]


class Device(TypedDict):
    name: str
    type: Literal["cuda", "cpu"]
    model: str
    percent: float | None
    memory_gb: float | None
    memory_used_gb: float | None
    foreign: bool
    jobs: dict[str, float]


class Plugin(TypedDict):
    source: str
    trainers: list[str]
    version: str | None
    error: str | None


class Worker(TypedDict):
    name: str
    status: Literal["ready", "draining", "stopping"]
    trainers: list[str]
    plugins: list[Plugin]
    devices: list[Device]
    jobs: list[str]
    cpu_percent: float
    memory_gb: float
    memory_used_gb: float


class Caller(TypedDict):
    owner: str
    role: Role
    max_priority: int | None
    max_devices: int | None


class Token(Caller):
    name: str
    created_at: str
    #: Only in the answer that creates it.
    token: NotRequired[str]
