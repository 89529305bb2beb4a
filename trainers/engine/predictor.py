"""A trained model in the caller's own process, running the code of a predict job."""

import json
import logging
import random
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from trainers.engine.context import Context
from trainers.engine.model import AnyTrainer, inference
from trainers.engine.pictures import PathLike, Pictures, is_one, listed, place
from trainers.engine.trainer import Scores
from trainers.errors import DataError
from trainers.protocol import Notice, Report, Task

log = logging.getLogger(__name__)
TrainerT = TypeVar("TrainerT", bound=AnyTrainer)
Prompt = str | Mapping[str, Any]

#: The generators belong to the whole process, so predictions take turns.
_TURN = threading.RLock()


@contextmanager
def borrowed(task: Task, device: torch.device) -> Iterator[Context]:
    """A job's context in a temporary folder. The caller's random state is put back afterwards."""

    def send(report: Report) -> None:
        if isinstance(report, Notice):
            log.warning(report.message)

    gpus = [device] if device.type == "cuda" else []
    with _TURN, torch.random.fork_rng(gpus), TemporaryDirectory() as temporary:
        folder = Path(temporary)
        own = replace(
            task,
            folder=folder,
            dataset=task.dataset or folder / "inputs",
            cache=replace(task.cache, root=folder / "cache"),
            device=device.type,
            threads=torch.get_num_threads(),
        )
        with Context(own, send, lambda *_: False) as context:
            context.device = device
            context.callback(random.setstate, random.getstate())
            context.callback(np.random.set_state, np.random.get_state())
            yield context


class Predictor(Generic[TrainerT]):
    def __init__(self, trainer: TrainerT, context: Context) -> None:
        #: The networks, in eval mode, with their `config` and `facts`.
        self.trainer = trainer.eval()
        self._task, self._device = replace(context.task, dataset=None), context.device
        self._weights = context.weights and replace(context.weights, tensors={})

    def __repr__(self) -> str:
        return f"<{self._task.descriptor.name} model on {self._device}>"

    @contextmanager
    def _running(self, dataset: Path | None = None) -> Iterator[Context]:
        """Without `dataset`, the context has an empty one to fill."""
        with borrowed(replace(self._task, dataset=dataset), self._device) as context:
            (context.task.folder / "inputs").mkdir()
            context.weights = self._weights
            try:
                with inference(self.trainer, context, "predicting"):
                    yield context
            finally:
                self.trainer.eval()

    def predict_folder(self, dataset: PathLike, output: PathLike) -> Scores:
        """Write the files that a predict job would into a new or empty folder; give its result."""
        source, folder = Path(dataset).expanduser().resolve(strict=True), Path(output).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise FileExistsError(f"{folder} is not empty; name a new folder for the outputs")
        with self._running(source) as context:
            return self.trainer.predict(context, folder)


class FilePredictor(Predictor[AnyTrainer]):
    """For any trainer whose `predict` writes predictions.jsonl, with a row for each file."""

    def predict(self, inputs: Pictures) -> Any:
        """The row for a file or a picture, or a list of rows for several."""
        if not (given := listed(inputs)):
            return []
        with self._running() as context:
            for number, each in enumerate(given):
                place(each, context.dataset / f"{number:09d}")
            rows = _answers(self.trainer, context, len(given))
        return rows[0] if is_one(inputs) else rows


class PromptPredictor(Predictor[AnyTrainer]):
    """Likewise, with a row for each of `config.prompts`."""

    def predict(self, prompts: Prompt | Iterable[Prompt]) -> Any:
        """The row for a text or a dict, or a list of rows for several."""
        is_single = isinstance(prompts, str | Mapping)
        several: Iterable[Any] = [prompts] if is_single else prompts
        if not (given := [{"text": each} if isinstance(each, str) else each for each in several]):
            return []
        with self._running() as context:
            context.config = context.config.model_validate(self._task.config | {"prompts": given})
            context.callback(setattr, self.trainer, "config", self.trainer.config)
            self.trainer.config = context.config
            rows = _answers(self.trainer, context, len(given))
        return rows[0] if is_single else rows


def _answers(trainer: AnyTrainer, context: Context, wanted: int) -> list[dict[str, Any]]:
    trainer.predict(context, context.task.folder)
    with open(context.task.folder / "predictions.jsonl", "rb") as lines:
        rows = [{k: v for k, v in json.loads(each).items() if k != "file"} for each in lines]
    if len(rows) != wanted:
        report = "\n".join(context.report.lines())
        raise DataError(f"{wanted} inputs gave {len(rows)} answers: {report}")
    return rows
