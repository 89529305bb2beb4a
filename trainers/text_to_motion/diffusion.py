"""Adding noise to motion, and taking it away step by step (Ho et al. 2020, Song et al. 2021)."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

#: The level of a motion without noise.
CLEAN = -1


class Diffusion(nn.Module):
    """Levels of noise run from 0 to `levels` - 1."""

    amplitudes: Tensor

    def __init__(self, levels: int, predicts_noise: bool) -> None:
        super().__init__()
        self.levels, self.predicts_noise = levels, predicts_noise
        self.beta = np.linspace(0.1 / levels, 20 / levels, levels)
        #: The share of the variance that is still motion. The last entry is CLEAN's.
        self.alpha_bar = np.append(np.cumprod(1 - self.beta), 1)
        amplitudes = torch.from_numpy(np.sqrt([self.alpha_bar, 1 - self.alpha_bar]))
        self.register_buffer("amplitudes", amplitudes.float(), persistent=False)

    def add_noise(self, motion: Tensor, level: Tensor, noise: Tensor) -> Tensor:
        of_motion, of_noise = self.amplitudes[:, level, None, None]
        return torch.addcmul(of_motion * motion, of_noise, noise)

    def fresh_variance(self, level: int, lower: int, eta: float) -> float:
        """Of the noise that a step adds. With eta 1 and a step of one level, DDPM's posterior."""
        now, then = self.alpha_bar[[level, lower]]
        return float(eta**2 * (1 - then) / (1 - now) * (1 - now / then))

    def step(
        self,
        noisy: Tensor,
        answer: Tensor,
        level: int,
        lower: int,
        eta: float,
        noise: Tensor | None,
    ) -> Tensor:
        """DDIM, given the denoiser's answer. It sums its factors in float64, where they cancel."""
        now, then = self.alpha_bar[[level, lower]]
        signal, spread = math.sqrt(now), math.sqrt(1 - now)
        # The clean motion and the noise on it, each as factors of (noisy, answer).
        if self.predicts_noise:
            clean, on_it = np.array([[1 / signal, -spread / signal], [0, 1]])
        else:
            clean, on_it = np.array([[0, 1], [1 / spread, -signal / spread]])
        fresh = self.fresh_variance(level, lower, eta)
        factors = math.sqrt(then) * clean + math.sqrt(max(0, 1 - then - fresh)) * on_it
        result = torch.add(float(factors[0]) * noisy, answer, alpha=float(factors[1]))
        return result if noise is None else result.add_(noise, alpha=math.sqrt(fresh))

    def sample(
        self, denoise: Callable[[Tensor, int], Tensor], noisy: Tensor, steps: int, eta: float
    ) -> Tensor:
        """From pure noise to motion. As many steps as levels, with eta 1, is DDPM."""
        steps = min(steps, self.levels)
        visited = [k * self.levels // steps + CLEAN for k in range(steps, -1, -1)]
        for level, lower in pairwise(visited):
            noise = torch.randn_like(noisy) if eta else None
            noisy = self.step(noisy, denoise(noisy, level), level, lower, eta, noise)
        return noisy
