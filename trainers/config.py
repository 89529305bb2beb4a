"""The settings that every trainer has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from trainers.references import Reference
from trainers.strict import Line, StrictModel, expecting

MAX_STEPS = 10**9
#: Outside training. batch_size may be the total of many devices.
MAX_INFERENCE_BATCH = 256

Kind = Literal["train", "evaluate", "predict", "export"]
Split = Literal["train", "validation", "test"]
Precision = Literal["fp32", "bf16", "fp16"]

Span = Annotated[
    Annotated[int, Field(ge=1, le=MAX_STEPS, strict=True)]
    | Annotated[str, StringConstraints(pattern=r"^[0-9]{1,9}(\.[0-9]{1,9})? ?(steps?|epochs?|%)$")],
    expecting('a number of steps, or such as "5 epochs" or "10%"'),
]
Switch = Annotated[Literal["auto"] | bool, expecting('"auto", true or false')]
Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class Timeline:
    """The length of a run, which turns epochs and percentages into steps."""

    steps_per_epoch: int
    total_steps: int

    def steps(self, span: Span) -> int:
        if isinstance(span, int):
            return span
        amount = span.rstrip("%stepoch ")
        unit = self.total_steps / 100 if "%" in span else self.steps_per_epoch
        return max(1, round(float(amount) * (1 if "step" in span else unit)))


class OptimizerConfig(StrictModel):
    name: Literal["adam", "adamw", "sgd", "adadelta"] = Field("adam", description="The algorithm.")
    lr: float = Field(1e-3, gt=0, description="The learning rate; a schedule's peak.")
    weight_decay: float = Field(0, ge=0, description="Decoupled for AdamW, else an L2 penalty.")
    betas: tuple[Share, Share] = Field((0.9, 0.999), description="Adam and AdamW.")
    eps: float = Field(1e-8, gt=0, description="Adam, AdamW and Adadelta.")
    momentum: Share = Field(0.9, description="SGD.")
    nesterov: bool = Field(False, description="SGD; needs momentum.")
    rho: Share = Field(0.95, description="Adadelta.")
    clip: float | None = Field(None, gt=0, description="The largest L2 norm of all gradients.")

    @model_validator(mode="after")
    def _check_nesterov(self) -> Self:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0")
        return self


class ScheduleConfig(StrictModel):
    name: Literal["constant", "multi_step", "cosine", "one_cycle"] = Field(
        "constant", description="How the learning rate changes."
    )
    warmup: Span | None = Field(None, description="The rate's rise; one_cycle defaults to 30%.")
    warmup_start: float = Field(
        0.04, ge=0, le=1, description="The share of the rate that the warm-up starts at."
    )
    milestones: list[Span] = Field([], description="multi_step: where the rate falls by gamma.")
    gamma: float = Field(0.1, gt=0, description="multi_step: the factor at each milestone.")
    restarts: list[Span] = Field([], description="multi_step: where the rate starts again.")
    periods: list[Span] = Field([], description="cosine: each fall's length; default the run.")
    restart_weights: list[Annotated[float, Field(ge=0)]] = Field(
        [], description="The share of the rate that each restart or period starts at; default 1."
    )
    min_lr: float = Field(0, ge=0, description="cosine and one_cycle: where the fall ends.")

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        for key, owner in (
            ("milestones", "multi_step"),
            ("restarts", "multi_step"),
            ("periods", "cosine"),
        ):
            if getattr(self, key) and self.name != owner:
                raise ValueError(f"{key} has no effect on {self.name}; set name to {owner}")
        if len(self.restart_weights) not in (0, len(self.restarts or self.periods)):
            raise ValueError("restart_weights needs one value for each restart or period")
        return self


class TrainerConfig(StrictModel):
    #: Keys that describe the network and its preprocessing. They follow the weights.
    model_keys: ClassVar[frozenset[str]] = frozenset()
    #: Keys that name things inside one dataset. They do not follow the weights to another.
    dataset_keys: ClassVar[frozenset[str]] = frozenset()
    #: The fewest samples that one device can take a step on.
    smallest_part: ClassVar[int] = 1

    steps: int | None = Field(None, ge=1, le=MAX_STEPS, description="The run's length in steps.")
    epochs: int | None = Field(None, ge=1, le=10**6, description="Or its length in epochs.")
    batch_size: int = Field(32, ge=1, le=2**20, description="Samples in one step.")
    accumulate: int = Field(1, ge=1, description="Parts that a batch is cut into, to save memory.")
    seed: int = Field(0, ge=0, lt=2**32, description="Decides initial weights, order and noise.")
    optimizer: OptimizerConfig = Field(OptimizerConfig(), description="The update rule.")
    schedule: ScheduleConfig = Field(ScheduleConfig(), description="The learning rate's course.")
    ema: float | None = Field(
        None, gt=0, lt=1, description="Score and keep a moving average of the weights: its decay."
    )
    warm_optimizers: list[Line] = Field(
        [], max_length=16, description="Optimizers that start with the state saved with `weights`."
    )
    precision: Literal["auto", Precision] = Field(
        "auto", description="auto trains in bf16 where the hardware has it, and scores in fp32."
    )
    compile: Switch = Field("auto", description="torch.compile; auto: in long jobs on a GPU.")
    cuda_graphs: Switch = Field(
        "auto", description="Replay each step on a GPU as one graph; auto: if the trainer can."
    )
    loader_workers: int | None = Field(
        None, ge=0, le=64, description="Threads or processes that load; default by device."
    )
    log_every: Span = Field(50, description="The logging window.")
    evaluate_every: Span = Field("1 epoch", description="Between validations.")
    preview_every: Span | None = Field(None, description="Default: with each validation.")
    checkpoint_every: Span | None = Field(None, description="Default: with each validation.")
    keep_checkpoints: int = Field(3, ge=0, description="Periodic ones kept, beside best and last.")
    checkpoint_seconds: float = Field(60, gt=0, description="The most work that a crash costs.")
    patience: int | None = Field(
        None, ge=1, description="Stop after this many validations in a row without a new best."
    )
    validation_share: Share = Field(
        0.1, description="Training data held out where there is no validation split."
    )
    split_seed: int = Field(0, ge=0, lt=2**32, description="Decides what is held out.")
    split: Split | None = Field(
        None, description="What an evaluate job scores; default test, else validation."
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs")
        if self.accumulate > self.batch_size:
            raise ValueError(f"accumulate can be at most batch_size ({self.batch_size})")
        if self.schedule.min_lr > self.optimizer.lr:
            raise ValueError(f"schedule.min_lr can be at most optimizer.lr ({self.optimizer.lr:g})")
        return self

    @property
    def inference_batch(self) -> int:
        """What fits on a device wherever a training step does."""
        return min(MAX_INFERENCE_BATCH, 2 * self.batch_size // self.accumulate)

    def timeline(self, steps_per_epoch: int) -> Timeline:
        return Timeline(steps_per_epoch, self.steps or (self.epochs or 0) * steps_per_epoch)

    def references(self, kind: Kind, inherited: Mapping[str, Any]) -> dict[str, Reference]:
        """The keys that name weights to fetch, given the config of those that the job has."""
        return {
            key: marker
            for key, field in type(self).model_fields.items()
            for marker in field.metadata
            if isinstance(marker, Reference) and (value := getattr(self, key))
            if kind in marker.kinds and not (marker.carried and inherited.get(key) == value)
        }


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Lay settings over others, key by key. A new length replaces the old one in either unit."""
    merged = dict(base)
    if changes.get("steps") is not None or changes.get("epochs") is not None:
        merged.pop("steps", None)
        merged.pop("epochs", None)
    for key, value in changes.items():
        old = merged.get(key)
        both_nested = isinstance(old, dict) and isinstance(value, dict)
        merged[key] = overlay(merged[key], value) if both_nested else value
    return merged
