"""From captions to motions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainers.engine.batches import Batch, moved
from trainers.engine.context import Context
from trainers.errors import JobError
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.diffusion import Diffusion
from trainers.text_to_motion.features import Scaling
from trainers.text_to_motion.networks import Denoiser, Text, real_frames
from trainers.text_to_motion.text.store import NO_CAPTION, CaptionFeatures


class Wish(NamedTuple):
    caption: str
    frames: int


Generate = Callable[[Sequence[Wish]], list[np.ndarray]]


def read_text(denoiser: Denoiser, batch: Batch) -> Text:
    """Of what `CaptionFeatures.batch` made."""
    return denoiser.read(batch["tokens"].float(), batch["pool"], batch.get("real_tokens"))


@dataclass(frozen=True)
class Generator:
    denoiser: Denoiser
    diffusion: Diffusion
    scaling: Scaling
    captions: CaptionFeatures
    config: TextToMotionConfig
    context: Context

    def __call__(self, wishes: Sequence[Wish]) -> list[np.ndarray]:
        """Each wish's features, (frames, features), from one batch and torch's noise."""
        config, device, guidance = self.config, self.context.device, self.config.guidance_scale
        captions, lengths = map(list, zip(*wishes, strict=True))
        # Guidance asks the denoiser twice: with the caption, and without.
        copies = 1 if guidance == 1 else 2
        captions += [NO_CAPTION] * len(wishes) * (copies - 1)
        text = read_text(self.denoiser, moved(self.captions.batch(captions), device))
        real = real_frames(torch.tensor(lengths * copies, device=device), max(lengths))

        def denoise(noisy: Tensor, level: int) -> Tensor:
            self.context.advance()
            levels = torch.full((len(real),), level, device=device)
            answer: Tensor = self.denoiser(noisy.repeat(copies, 1, 1), levels, real, text).float()
            told, *untold = answer.chunk(copies)
            return untold[0].lerp(told, guidance) if untold else told

        steps, eta = config.sampling_steps, config.eta
        if config.sampler == "ddpm":
            steps, eta = self.diffusion.levels, 1
        noise = torch.randn(len(wishes), max(lengths), len(self.scaling.mean), device=device)
        motions = self.scaling.restore(
            self.diffusion.sample(denoise, noise, steps, eta).cpu().numpy()
        )
        if not np.isfinite(motions).all():
            raise JobError(
                "diverged",
                "the generated motion is not finite; lower config.guidance or use precision fp32",
            )
        return [motion[:length] for motion, length in zip(motions, lengths, strict=True)]
