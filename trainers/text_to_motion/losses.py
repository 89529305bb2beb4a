"""The denoiser's error, on real frames only."""

from torch import Tensor

from trainers.text_to_motion.diffusion import Diffusion
from trainers.text_to_motion.networks import Denoiser, Text, real_frames


def summed_error(
    denoiser: Denoiser,
    diffusion: Diffusion,
    motion: Tensor,
    lengths: Tensor,
    text: Text,
    level: Tensor,
    noise: Tensor,
) -> Tensor:
    """The sum of all real frames' mean squared errors. Divided by their count, it is the loss."""
    real = real_frames(lengths, motion.shape[1])
    answer: Tensor = denoiser(diffusion.add_noise(motion, level, noise), level, real, text)
    target = noise if diffusion.predicts_noise else motion
    return ((answer - target).square().mean(dim=2) * real).sum()
