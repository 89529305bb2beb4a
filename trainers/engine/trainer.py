"""The interface between the engine and a model family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from PIL.Image import Image
from torch import Tensor, nn

from trainers.config import Split, TrainerConfig
from trainers.engine.batches import Batch, Draws, Keys
from trainers.engine.checkpoints import Weights
from trainers.engine.clips import Clip
from trainers.engine.compiling import Compilable
from trainers.engine.context import Context
from trainers.engine.export import Export
from trainers.engine.optimizers import Optim
from trainers.errors import JobError
from trainers.fitting import MISFIT, require_fit

ConfigT = TypeVar("ConfigT", bound=TrainerConfig)
DataT = TypeVar("DataT")

#: What a network needs to know of its data (charset, classes, statistics), as JSON.
Facts = dict[str, Any]
#: Numbers become series. Text, such as a protocol's name, goes into the result only.
Scores = dict[str, float | str]
Media = Image | Clip | str
#: update(optimizer's name, loss)
Update = Callable[[str, Tensor], None]


@dataclass(frozen=True)
class Prepared(Generic[DataT]):
    data: DataT
    facts: Facts
    splits: frozenset[str]
    #: Each part of the data, with a digest of its content. A resume is refused if one differs.
    fingerprint: dict[str, str] = field(default_factory=dict)


class Trainer(nn.Module, ABC, Generic[ConfigT, DataT]):
    """A model, its data and its losses.

    A resumed job is exact if all that changes in training is a parameter, a buffer or optimizer
    state, and if randomness comes from `rng` in `plan`, `draws` in `load` and torch in `step`.
    """

    #: What `prepare` made. The engine sets it for training and evaluation.
    data: DataT
    #: Whether `step` can be recorded and replayed: its batches have few shapes, and all that
    #: varies between steps is a tensor. On a GPU it then runs as a CUDA graph.
    graphable: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def prepare(cls, config: ConfigT, context: Context) -> Prepared[DataT]:
        """Check and cache `context.dataset`, and tell `context.report` what was left out."""

    def __init__(self, config: ConfigT, facts: Facts) -> None:
        """Build the networks only, so that a checkpoint can do so without the data."""
        super().__init__()
        self.config = config
        self.facts = facts
        self._frozen: dict[str, bool] = {}

    @classmethod
    def stays_plain(cls, config: ConfigT) -> bool:
        """Whether it is compiled, or replayed as a graph, only when the config says `true`."""
        return False

    def optimizers(self) -> Mapping[str, Optim]:
        return {"main": Optim([p for p in self.parameters() if p.requires_grad])}

    def compilable(self) -> Sequence[Compilable]:
        """The networks, or methods of theirs, that are worth compiling."""
        return []

    def loader_threads(self) -> int | None:
        """How many calls of `load` run at once; None leaves it to the engine."""
        return self.config.loader_workers

    @abstractmethod
    def plan(self, epoch: int, rng: np.random.Generator) -> Sequence[Keys] | np.ndarray:
        """An epoch's batches as cheap keys, a row a sample. All epochs have as many batches."""

    @abstractmethod
    def load(self, keys: Keys, draws: Draws) -> Batch:
        """Fetch part of a batch as CPU tensors. Runs in a thread, ahead of the step."""

    @abstractmethod
    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        """Call `update` once for each optimizer; return scalars to log, `loss` among them."""

    @abstractmethod
    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        """Score a split, through `context.spread`. Files put into `folder` become artifacts."""

    @abstractmethod
    def predict(self, context: Context, folder: Path) -> Scores:
        """Write the model's answers for `context.dataset` into `folder`."""

    def preview(self, context: Context) -> Mapping[str, Media]:
        return {}

    def export(self) -> Export:
        """What an export job writes as ONNX. Runs on the CPU, in eval mode."""
        raise NotImplementedError

    @classmethod
    def import_weights(cls, config: ConfigT, path: Path, context: Context) -> Weights:
        """Convert the published files that the descriptor recognises."""
        raise JobError("bad_weights", f"{path.name} is no checkpoint of traindock's")

    def load_pretrained(self, context: Context) -> None:
        """Load what others trained. Runs in every job, after `weights` and before a resume."""

    def load_weights(self, weights: Weights) -> list[str]:
        """Start from another job's weights. Returns notes on anything that was not taken."""
        self.restore(weights.tensors)
        return []

    def freeze(self, name: str, *, saved: bool) -> None:
        """Keep a submodule in eval mode and untrained; `saved` puts it into checkpoints."""
        self.get_submodule(name).requires_grad_(False).eval()
        self._frozen[name] = saved

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self._frozen:
            self.get_submodule(name).eval()
        return self

    def saved_tensors(self) -> dict[str, Tensor]:
        left_out = tuple(f"{name}." for name, saved in self._frozen.items() if not saved)
        return {k: v for k, v in self.state_dict().items() if not k.startswith(left_out)}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Load exactly the tensors that a checkpoint holds, or nothing."""
        require_fit(self.saved_tensors(), tensors, MISFIT)
        self.load_state_dict(tensors, strict=False)
