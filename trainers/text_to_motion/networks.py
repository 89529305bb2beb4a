"""MotionDiffuse's denoiser (Zhang et al., arXiv 2208.15001), named as in published checkpoints."""

from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.skeletons import MAX_FRAMES

M = TypeVar("M", bound=nn.Module)

#: What queries look into. Linear: (keysᵀ values,). Full: (keys, values), and a mask if any.
Memory = tuple[Tensor, ...]
CONDITION_FACTOR = 4


def _zeroed(module: M) -> M:
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    return module


class Stylization(nn.Module):
    """Scales and shifts a sublayer's result by the condition. It starts out adding nothing."""

    def __init__(self, config: TextToMotionConfig) -> None:
        super().__init__()
        width = config.width
        self.emb_layers = nn.Sequential(nn.SiLU(), nn.Linear(CONDITION_FACTOR * width, 2 * width))
        self.norm = nn.LayerNorm(width)
        self.out_layers = nn.Sequential(
            nn.SiLU(), nn.Dropout(config.dropout), _zeroed(nn.Linear(width, width))
        )

    def forward(self, frames: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.emb_layers(condition)[:, None].chunk(2, dim=-1)
        styled: Tensor = self.out_layers(torch.addcmul(shift, self.norm(frames), 1 + scale))
        return styled


class Attention(nn.Module):
    """Linear attention sums its keys and values up once, so a query's cost does not grow."""

    def __init__(self, config: TextToMotionConfig, source_width: int) -> None:
        super().__init__()
        self.heads, self.linear = config.heads, config.attention == "linear"
        self.norm = nn.LayerNorm(config.width)
        self.query = nn.Linear(config.width, config.width)
        self.key = nn.Linear(source_width, config.width)
        self.value = nn.Linear(source_width, config.width)
        self.proj_out = Stylization(config)

    def _by_head(self, sequence: Tensor) -> Tensor:
        return torch.unflatten(sequence, -1, (self.heads, -1)).transpose(1, 2)

    def remember(self, source: Tensor, real: Tensor | None) -> Memory:
        """source: (batch, positions, width); real: (batch, positions), false for padding."""
        keys, values = self.key(source), self._by_head(self.value(source))
        if not self.linear:
            return self._by_head(keys), values, *([] if real is None else [real[:, None, None]])
        if real is not None:
            keys = keys.masked_fill(~real[..., None], -torch.inf)
        return (self._by_head(keys.softmax(dim=1)).mT @ values,)

    def attend(self, normed: Tensor, memory: Memory, condition: Tensor) -> Tensor:
        queries = self._by_head(self.query(normed))
        if self.linear:
            found = queries.softmax(dim=-1) @ memory[0]
        else:
            keys, values, *masks = memory
            mask = masks[0] if masks else None
            found = functional.scaled_dot_product_attention(queries, keys, values, mask)
        styled: Tensor = self.proj_out(found.transpose(1, 2).flatten(2), condition)
        return styled


class SelfAttention(Attention):
    def __init__(self, config: TextToMotionConfig) -> None:
        super().__init__(config, config.width)

    def forward(self, frames: Tensor, real: Tensor, condition: Tensor) -> Tensor:
        normed = self.norm(frames)
        return frames + self.attend(normed, self.remember(normed, real), condition)


class CrossAttention(Attention):
    def __init__(self, config: TextToMotionConfig) -> None:
        super().__init__(config, config.text_width)
        self.text_norm = nn.LayerNorm(config.text_width)

    def remember(self, source: Tensor, real: Tensor | None) -> Memory:
        return super().remember(self.text_norm(source), real)

    def forward(self, frames: Tensor, text: Memory, condition: Tensor) -> Tensor:
        return frames + self.attend(self.norm(frames), text, condition)


class FeedForward(nn.Module):
    def __init__(self, config: TextToMotionConfig) -> None:
        super().__init__()
        self.linear1 = nn.Linear(config.width, config.ff_width)
        self.dropout = nn.Dropout(config.dropout)
        self.linear2 = _zeroed(nn.Linear(config.ff_width, config.width))
        self.proj_out = Stylization(config)

    def forward(self, frames: Tensor, condition: Tensor) -> Tensor:
        hidden = self.dropout(functional.gelu(self.linear1(frames)))
        styled: Tensor = self.proj_out(self.linear2(hidden), condition)
        return frames + styled


class Convolution(nn.Module):
    """Our addition: mixes each channel over neighbouring frames.

    Attention takes long to learn which frames are neighbours, and until then each frame of a
    sample is a pose of its own.
    """

    def __init__(self, config: TextToMotionConfig) -> None:
        super().__init__()
        width, kernel = config.width, (config.convolution, 1)
        self.norm = nn.LayerNorm(width)
        # As a picture one pixel wide with its channels last, eight times faster than Conv1d.
        self.mix = nn.Conv2d(width, width, kernel, padding=(kernel[0] // 2, 0), groups=width)

    def forward(self, frames: Tensor, real: Tensor) -> Tensor:
        picture = (self.norm(frames) * real[..., None])[:, :, None].permute(0, 3, 1, 2)
        mixed: Tensor = self.mix(picture)
        return frames + mixed.permute(0, 2, 3, 1).flatten(2)


class Block(nn.Module):
    def __init__(self, config: TextToMotionConfig) -> None:
        super().__init__()
        self.convolution = Convolution(config) if config.convolution else None
        self.sa_block = SelfAttention(config)
        self.ca_block = CrossAttention(config)
        self.ffn = FeedForward(config)

    def forward(self, frames: Tensor, real: Tensor, text: Memory, condition: Tensor) -> Tensor:
        if self.convolution:
            frames = self.convolution(frames, real)
        frames = self.sa_block(frames, real, condition)
        frames = self.ca_block(frames, text, condition)
        result: Tensor = self.ffn(frames, condition)
        return result


@dataclass(frozen=True)
class Text:
    """All that the denoiser takes from captions. Sampling computes it once."""

    summary: Tensor
    memories: list[Memory]


class Denoiser(nn.Module):
    frequencies: Tensor

    def __init__(
        self,
        config: TextToMotionConfig,
        features: int,
        token_width: int,
        max_frames: int = MAX_FRAMES,
    ) -> None:
        super().__init__()
        width, text_width = config.width, config.text_width
        condition_width = CONDITION_FACTOR * width
        self.text_pre_proj = (
            nn.Identity() if token_width == text_width else nn.Linear(token_width, text_width)
        )
        text_layer = nn.TransformerEncoderLayer(
            text_width,
            config.text_heads,
            config.text_ff_width,
            config.dropout,
            "gelu",
            batch_first=True,
        )
        self.textTransEncoder = nn.TransformerEncoder(
            text_layer, config.text_layers, enable_nested_tensor=False
        )
        self.text_ln = nn.LayerNorm(text_width)
        self.text_proj = nn.Sequential(nn.Linear(text_width, condition_width))

        frequencies = 10_000 ** -(torch.arange(width // 2, dtype=torch.float64) / (width // 2))
        self.register_buffer("frequencies", frequencies.float(), persistent=False)
        self.time_embed = nn.Sequential(
            nn.Linear(width, condition_width),
            nn.SiLU(),
            nn.Linear(condition_width, condition_width),
        )

        self.joint_embed = nn.Linear(features, width)
        # Random places would be noise on the smooth curves that a convolution looks for.
        self.sequence_embedding = nn.Parameter(
            self._waves(torch.arange(max_frames))
            if config.convolution
            else torch.randn(max_frames, width)
        )
        self.blocks = [Block(config) for _ in range(config.layers)]
        self.temporal_decoder_blocks = nn.ModuleList(self.blocks)
        self.out = _zeroed(nn.Linear(width, features))

    def _waves(self, values: Tensor) -> Tensor:
        angles = values[:, None] * self.frequencies
        return torch.cat([angles.cos(), angles.sin()], dim=1)

    def read(self, tokens: Tensor, pool: Tensor, real: Tensor | None) -> Text:
        """tokens: (batch, positions, token_width); pool: the place of each caption's summary."""
        sequence = self.textTransEncoder(
            self.text_pre_proj(tokens), src_key_padding_mask=None if real is None else ~real
        )
        sequence = self.text_ln(sequence)
        summary = self.text_proj(sequence.take_along_dim(pool[:, None, None], dim=1)[:, 0])
        return Text(summary, [block.ca_block.remember(sequence, real) for block in self.blocks])

    def forward(self, noisy: Tensor, level: Tensor, real: Tensor, text: Text) -> Tensor:
        """noisy: (batch, frames, features); level: (batch,); real: (batch, frames)."""
        condition = self.time_embed(self._waves(level)) + text.summary
        frames = self.joint_embed(noisy) + self.sequence_embedding[: noisy.shape[1]]
        for block, memory in zip(self.blocks, text.memories, strict=True):
            frames = block(frames, real, memory, condition)
        answer: Tensor = self.out(frames)
        return answer


def real_frames(lengths: Tensor, frames: int) -> Tensor:
    """(batch, frames), false for padding."""
    return torch.arange(frames, device=lengths.device) < lengths[:, None]
