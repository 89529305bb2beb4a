"""Workers and their devices."""

from typing import Literal

from pydantic import Field

from app.schemas.common import Answer
from trainers.strict import StrictModel


class DeviceView(Answer):
    name: str = Field(examples=["cuda:0"])
    type: Literal["cuda", "cpu"]
    model: str = Field(examples=["NVIDIA H100 80GB HBM3", "8 cores"])
    percent: float | None = Field(None, description="How busy a GPU is.")
    memory_gb: float | None = None
    memory_used_gb: float | None = None
    foreign: bool = Field(description="Another program fills it, so no job is put on it.")
    jobs: dict[str, float] = Field(description="Each job's share of it, by id.")


class PluginView(Answer):
    source: str = Field(description="A file, or an entry point's module.")
    trainers: list[str]
    version: str | None = Field(description="A digest of its code; null until it has loaded.")
    error: str | None = Field(description="Why it cannot be used.")


class WorkerView(Answer):
    name: str
    status: Literal["ready", "draining", "stopping"]
    trainers: list[str]
    plugins: list[PluginView]
    devices: list[DeviceView]
    jobs: list[str]
    cpu_percent: float = Field(description="Of the whole machine, as the memory is.")
    memory_gb: float
    memory_used_gb: float


class DrainRequest(StrictModel):
    preempt: bool = Field(False, description="Send its jobs back to the queue, with checkpoints.")
