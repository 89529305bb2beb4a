"""Training, scoring and sampling a text-to-motion diffusion model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainers.config import Split
from trainers.engine.batches import Batch, Draws, Keys, Purpose, moved, seed_torch, shuffled
from trainers.engine.checkpoints import Weights
from trainers.engine.clips import Clip
from trainers.engine.compiling import Compilable
from trainers.engine.context import Context
from trainers.engine.ranks import total
from trainers.engine.trainer import Facts, Media, Prepared, Scores, Trainer, Update
from trainers.files import write_json_lines
from trainers.text_to_motion.batching import by_length, inference_batch, motion_batch
from trainers.text_to_motion.clips import Item
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.diffusion import Diffusion
from trainers.text_to_motion.evaluation import Evaluation
from trainers.text_to_motion.features import Scaling, joint_positions
from trainers.text_to_motion.generation import Generator, read_text
from trainers.text_to_motion.importing import import_run
from trainers.text_to_motion.losses import summed_error
from trainers.text_to_motion.networks import Denoiser
from trainers.text_to_motion.preparation import Data, prepare_data, wishes_of
from trainers.text_to_motion.rendering import render
from trainers.text_to_motion.skeletons import MAX_FRAMES
from trainers.text_to_motion.text.store import NO_CAPTION, CaptionFeatures, CaptionStore

#: A small split's clips are each drawn several times for the loss, up to about this many draws.
LOSS_DRAWS, MOST_DRAWS_OF_A_CLIP = 256, 4


class TextToMotion(Trainer[TextToMotionConfig, Data]):
    graphable = True

    @classmethod
    def prepare(cls, config: TextToMotionConfig, context: Context) -> Prepared[Data]:
        return prepare_data(config, context)

    def __init__(self, config: TextToMotionConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        self.scaling = Scaling.of(facts)
        self.denoiser = Denoiser(config, len(self.scaling.mean), facts["encoder"]["width"])
        self.diffusion = Diffusion(config.diffusion_steps, config.prediction == "noise")

    @classmethod
    def import_weights(cls, config: TextToMotionConfig, path: Path, context: Context) -> Weights:
        return import_run(config, path)

    def compilable(self) -> Sequence[Compilable]:
        # Blocks share their compiled code, which takes a fraction of the whole network's time.
        return [self.denoiser.read, *self.denoiser.blocks]

    def plan(self, epoch: int, rng: np.random.Generator) -> np.ndarray:
        """A key is an item and the mean length in its batch.

        So every frame weighs the same in the loss, however the batch is cut into parts.
        """
        items = self.data.splits["train"]
        lengths = np.minimum([len(item.motion) for item in items], MAX_FRAMES)
        rows = shuffled(len(items), self.config.batch_size, rng)
        return np.stack(np.broadcast_arrays(rows, lengths[rows].mean(1, keepdims=True)), axis=-1)

    def load(self, keys: Keys, draws: Draws) -> Batch:
        items = [self.data.splits["train"][int(row)] for row in keys[:, 0]]
        chances = draws.uniform(3).astype(np.float64)
        dropped = chances[:, 2] < self.config.caption_dropout
        batch = self._examples("train", items, chances[:, :2], dropped)
        return batch | {"frames": torch.tensor(keys[:, 1].sum(), dtype=torch.float32)}

    def _examples(
        self, split: Split, items: list[Item], chances: np.ndarray, dropped: np.ndarray
    ) -> Batch:
        windows, captions = [], []
        for item, (which, where), drop in zip(items, chances, dropped, strict=True):
            windows.append(item.window(MAX_FRAMES, where))
            captions.append(NO_CAPTION if drop else item.caption(which).text)
        return motion_batch(windows, self.scaling) | self.data.captions[split].batch(captions)

    def step(self, batch: Batch, update: Update) -> dict[str, Tensor]:
        motion = batch["motion"]
        level = torch.randint(self.diffusion.levels, (len(motion),), device=motion.device)
        loss = total(self._error(batch, level, torch.randn_like(motion))) / total(batch["frames"])
        update("main", loss)
        return {"loss": loss}

    def _error(self, batch: Batch, level: Tensor, noise: Tensor) -> Tensor:
        text = read_text(self.denoiser, batch)
        motion, lengths = batch["motion"], batch["lengths"]
        return summed_error(self.denoiser, self.diffusion, motion, lengths, text, level, noise)

    def evaluate(self, split: Split, context: Context, folder: Path | None) -> Scores:
        items = self.data.splits[split]
        scores: Scores = {"loss": self._fixed_loss(split, context), "samples": len(items)}
        # Sampling a whole split many times over would take far longer than training between.
        if self.data.evaluator and (split == "test" or context.task.kind == "evaluate"):
            generate = self._generator(self.data.captions[split], self.config, context)
            evaluation = Evaluation(items, generate, self.data.evaluator, self.config, context)
            scores |= evaluation.run(folder)
        return scores

    def _fixed_loss(self, split: Split, context: Context) -> float:
        """Each draw's caption, window, level and noise are the same in every job and batch."""
        items = self.data.splits[split]
        items = items * min(MOST_DRAWS_OF_A_CLIP, math.ceil(LOSS_DRAWS / len(items)))
        lengths = [min(len(item.motion), MAX_FRAMES) for item in items]
        rng = np.random.default_rng(0)
        chances = rng.random((len(items), 2))
        # Evenly spread, since the loss differs far more between levels than between clips.
        levels = (rng.permutation(len(items)) + 0.5) / len(items) * self.diffusion.levels

        def load(rows: list[int]) -> Batch:
            drawn, none = [items[row] for row in rows], np.zeros(len(rows), bool)
            batch = self._examples(split, drawn, chances[rows], dropped=none)
            noise = np.zeros(batch["motion"].shape, np.float32)
            for row, out in zip(rows, noise, strict=True):
                own = np.random.default_rng(row)
                own.standard_normal(dtype=np.float32, out=out[: lengths[row]])
            level = torch.from_numpy(levels[rows]).long()
            return batch | {"noise": torch.from_numpy(noise), "level": level}

        def error(batch: Batch) -> float:
            batch = moved(batch, context.device)
            return self._error(batch, batch["level"], batch["noise"]).item()

        errors = context.spread(error, by_length(lengths, inference_batch(self.config)), load)
        return sum(errors) / sum(lengths)

    def _generator(
        self, captions: CaptionFeatures, config: TextToMotionConfig, context: Context
    ) -> Generator:
        return Generator(self.denoiser, self.diffusion, self.scaling, captions, config, context)

    def _film(self, joints: np.ndarray, caption: str) -> Clip:
        return render(joints, self.scaling.skeleton, self.facts["fps"], caption)

    def preview(self, context: Context) -> Mapping[str, Media]:
        wishes, captions = self.data.shown
        quickly = self.config.model_copy(update={"sampler": "ddim"})
        motions = self._generator(captions, quickly, context)(wishes)
        return {
            f"motion_{at}": self._film(joint_positions(motion), wishes[at].caption)
            for at, motion in enumerate(motions)
        }

    def motions(
        self, config: TextToMotionConfig, store: CaptionStore, context: Context
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The place and the features of each of the config's prompts, the shortest first."""
        wishes = wishes_of(config)
        captions = store.for_this_job(wish.caption for wish in wishes)
        captions.require(self.facts["encoder"])
        seed_torch(context.device, config.seed, Purpose.EVALUATE)
        generate = self._generator(captions, config, context)
        for rows in by_length([wish.frames for wish in wishes], inference_batch(config)):
            yield from zip(rows, generate([wishes[row] for row in rows]), strict=True)

    def predict(self, context: Context, folder: Path) -> Scores:
        wishes = wishes_of(self.config)
        for row, features in self.motions(self.config, CaptionStore(context), context):
            context.advance()
            joints = joint_positions(features)
            (place := folder / f"{row:03d}").mkdir()
            np.save(place / "features.npy", features)
            np.save(place / "joints.npy", joints)
            self._film(joints, wishes[row].caption).write(place / "motion.mp4")
        listed = (
            {"folder": f"{row:03d}", **dict(prompt), "fps": self.facts["fps"]}
            for row, prompt in enumerate(self.config.prompts)
        )
        return {"predictions": write_json_lines(folder / "predictions.jsonl", listed)}
