"""What the trainers of both stages share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import nn

from trainers.config import Split
from trainers.engine.batches import Batch, Draws, Keys, moved, shuffled
from trainers.engine.context import Context
from trainers.engine.trainer import Prepared, Scores, Trainer
from trainers.video_inpainting.clips import draw_batch
from trainers.video_inpainting.config import ClipConfig
from trainers.video_inpainting.data import Data, prepare_data
from trainers.video_inpainting.evaluation import Measured, load_frames, summarise, write_scores
from trainers.video_inpainting.networks.generator import Encoder
from trainers.video_inpainting.streaming import Frame

ConfigT = TypeVar("ConfigT", bound=ClipConfig)


class Stage(Trainer[ConfigT, Data]):
    graphable = True

    @classmethod
    def prepare(cls, config: ConfigT, context: Context) -> Prepared[Data]:
        return prepare_data(config, context)

    @classmethod
    def stays_plain(cls, config: ConfigT) -> bool:
        """With both on, gradients on a GPU differ from fp32's by far more than bf16 explains."""
        return True

    def plan(self, epoch: int, rng: np.random.Generator) -> np.ndarray:
        return shuffled(len(self.data.splits["train"]), self.config.batch_size, rng)

    def load(self, keys: Keys, draws: Draws) -> Batch:
        shots = [self.data.splits["train"][key] for key in keys]
        return draw_batch(shots, draws.generators(), self.config)

    def preview_batch(self, context: Context) -> Batch:
        """The same clip every time, from a video that is not trained on if there is one."""
        shots = self.data.splits.get("validation", []) + self.data.splits["train"]
        shot = next(shot for shot in shots if len(shot.frames) >= self.config.clip_frames)
        rng = np.random.default_rng(self.config.split_seed)
        return moved(draw_batch([shot], [rng], self.config), context.device)

    @contextmanager
    def calling(self, advance: Callable[[], None]) -> Iterator[None]:
        """A pass over many frames can take minutes, so the networks report from inside it."""
        with ExitStack() as hooks:
            for module in self.modules():
                if isinstance(module, nn.Sequential | Encoder):
                    hooks.enter_context(module.register_forward_hook(lambda *_: advance()))
            yield

    @abstractmethod
    def measure(self, frames: list[Frame]) -> Measured:
        """Score one shot."""

    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        shots, dilation = self.data.splits[split], self.config.mask_dilation

        def work(at: int) -> Measured:
            with self.calling(lambda: context.advance(at, len(shots))):
                return self.measure(load_frames(shots[at], dilation, context.device))

        measured = context.spread(work, range(len(shots)))
        if folder:
            write_scores(folder / "videos.jsonl", shots, measured)
        return summarise(measured) | {"flow_estimator": self.data.flow_source}
