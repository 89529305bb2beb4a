"""Generating motions in plain Python."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trainers.engine.context import Context
from trainers.engine.pictures import PathLike
from trainers.engine.predictor import Predictor
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.features import joint_positions
from trainers.text_to_motion.preparation import wishes_of
from trainers.text_to_motion.rendering import render
from trainers.text_to_motion.skeletons import Skeleton
from trainers.text_to_motion.text.store import CaptionStore
from trainers.text_to_motion.trainer import TextToMotion

#: A text, or {"text": …, "length": frames}.
Prompt = str | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Motion:
    caption: str
    fps: float
    #: (frames, features), in the dataset's layout.
    features: np.ndarray = field(repr=False)
    skeleton: Skeleton = field(repr=False)

    @property
    def joints(self) -> np.ndarray:
        """(frames, joints, 3) positions."""
        return joint_positions(self.features)

    def save_video(self, file: PathLike) -> None:
        """An MP4 of the figure."""
        render(self.joints, self.skeleton, self.fps, self.caption).write(Path(file).expanduser())


class MotionPredictor(Predictor[TextToMotion]):
    def __init__(self, trainer: TextToMotion, context: Context) -> None:
        super().__init__(trainer, context)
        self._encoder = CaptionStore(context).encoder

    def predict(self, prompts: Prompt | Iterable[Prompt], *, seed: int | None = None) -> Any:
        """A prompt's Motion, or a list of them for several. Another seed gives other motions."""
        trainer, several = self.trainer, not isinstance(prompts, str | Mapping)
        given = list(prompts) if several else [prompts]
        changes = {
            "prompts": [{"text": each} if isinstance(each, str) else each for each in given],
            "seed": trainer.config.seed if seed is None else seed,
        }
        config = TextToMotionConfig.model_validate(dict(trainer.config) | changes)
        with self._running() as context:
            store = CaptionStore(context)
            store.encoder = self._encoder
            features = dict(trainer.motions(config, store, context))
        motions = [
            Motion(wish.caption, trainer.facts["fps"], features[at], trainer.scaling.skeleton)
            for at, wish in enumerate(wishes_of(config))
        ]
        return motions if several else motions[0]
