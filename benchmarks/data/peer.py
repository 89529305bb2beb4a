"""What a PyTorch user would write around the same network: a Dataset, a DataLoader and metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch.utils.data import DataLoader, Dataset

from trainers.engine.context import Context
from trainers.engine.model import AnyTrainer, build_trainer, read_weights
from trainers.engine.trainer import Scores
from trainers.protocol import Task


class Mapped(Dataset[Any]):
    def __init__(self, read: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.read, self.items = read, items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, at: int) -> Any:
        return self.read(self.items[at])


class Peer(ABC):
    """A family's peer, with the inputs that both sides get."""

    trainer_name: ClassVar[str]
    #: The size of the small dataset.
    samples: ClassVar[int]
    #: What both sides report, to show that they do the same work.
    score: ClassVar[str]
    #: Settings for training jobs, and for the others.
    training: ClassVar[dict[str, Any]] = {}
    scoring: ClassVar[dict[str, Any]] = {}
    #: The trainers whose weights an evaluation names, by the config's key.
    helpers: ClassVar[dict[str, str]] = {}

    @staticmethod  # noqa: B027
    def adapt(dataset: Path) -> None:
        """Make a generated dataset more like a real one."""

    @staticmethod
    def write_inputs(dataset: Path, scale: int) -> tuple[Path, dict[str, Any]]:
        """The folder and the settings of a prediction."""
        return dataset, {}

    def __init__(self, task: Task) -> None:
        assert task.dataset
        self.task, self.dataset, self.device = task, task.dataset, torch.device(task.device)
        self.context = Context(task, lambda _: None, lambda *_: False)
        self.config: Any = self.context.config

    @cached_property
    def model(self) -> AnyTrainer:
        assert self.task.weights
        self.context.weights = weights = read_weights(self.task.weights, self.context)
        return build_trainer(self.config, weights.about["facts"], self.context).eval()

    def loader(
        self, read: Callable[[Any], Any], items: Sequence[Any], batch_size: int | None, **more: Any
    ) -> DataLoader[Any]:
        """With a process for each core, unless there is only a batch or two."""
        workers = self.task.threads if len(items) > 2 * (batch_size or 1) else 0
        more |= {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
        return DataLoader(Mapped(read, items), batch_size, **more)

    @torch.inference_mode()
    def run(self) -> Scores:
        """Its cache is a torch.save of the decoded data, which never notices a changed file."""
        torch.set_num_threads(self.task.threads)
        saved = self.task.cache.root / "peer.pt"
        if self.task.kind == "evaluate":
            return self.evaluate()
        if self.task.kind == "predict":
            self.predict()
        elif saved.exists():
            torch.load(saved, mmap=True)
        else:
            torch.save(self.prepare(), saved)
        return {}

    @abstractmethod
    def prepare(self) -> Any:
        """All of the dataset as tensors."""

    @abstractmethod
    def evaluate(self) -> Scores: ...

    @abstractmethod
    def predict(self) -> None: ...
