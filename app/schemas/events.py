"""The data of server-sent events. `type` is the event's name in the stream."""

from typing import ClassVar, Literal

from pydantic import Field

from app.schemas.common import Answer, Result
from app.schemas.jobs import Failure, Progress
from app.tables import Status


class EventData(Answer):
    type: ClassVar[str]


class StatusEvent(EventData):
    type: ClassVar[str] = "status"
    status: Status
    reason: str | None = None


class ProgressEvent(EventData, Progress):
    """Only the newest one is kept for readers who come later."""

    type: ClassVar[str] = "progress"


class MetricsEvent(EventData):
    type: ClassVar[str] = "metrics"
    step: int
    time: float = Field(description="Unix seconds.")
    values: dict[str, float | None]


class CheckpointEvent(EventData):
    type: ClassVar[str] = "checkpoint"
    step: int
    best: bool


class ArtifactEvent(EventData):
    type: ClassVar[str] = "artifact"
    path: str
    size: int
    step: int | None


class RewindEvent(EventData):
    """The job went back to a checkpoint: forget all that you hold of later steps."""

    type: ClassVar[str] = "rewind"
    step: int


class NoticeEvent(EventData):
    type: ClassVar[str] = "notice"
    message: str


class LogEvent(EventData):
    """Only in the log's own stream, where an event's id is the log's length after it."""

    type: ClassVar[str] = "log"
    text: str


class EndEvent(EventData):
    """The stream closes after it."""

    type: ClassVar[str] = "end"
    status: Status | Literal["deleted"]
    result: Result | None = None
    error: Failure | None = None
