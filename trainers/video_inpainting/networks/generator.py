"""The generator: an encoder, flow-guided feature propagation, a transformer and a decoder."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainers.video_inpainting.filling import fill_from_borders
from trainers.video_inpainting.flow.warping import Flows, sample, sweeps
from trainers.video_inpainting.networks.correction import ALTERNATIVES, correct
from trainers.video_inpainting.networks.layers import (
    DeformableAlignment,
    UpConv,
    channels_last,
    conv,
    initialise,
    leaky,
    scaled,
    stack_frames,
    two_convs,
    zero,
)
from trainers.video_inpainting.networks.transformer import Compose, Split, Transformer

#: Features are this many times smaller than frames.
SCALE = 4
#: How far an alignment may stray from the flow, in cells of the features.
REACH = 3


class Encoder(nn.Module):
    """Its later layers each read the last output interleaved with an early one."""

    def __init__(self, width_factor: float) -> None:
        super().__init__()
        a, b, c, d, e = scaled(width_factor, 64, 128, 256, 384, 512)
        stem = [conv(5, a, 2), conv(a, a), conv(a, b, 2), conv(b, c), conv(c, d)]
        rest = [conv(c + d, e, 1, 2), conv(c + e, d, 1, 4), conv(c + d, c, 1, 8), conv(2 * c, b)]
        self.layers = nn.ModuleList(layer for each in stem + rest for layer in (each, leaky()))

    def forward(self, images: Tensor) -> Tensor:
        layers, early = list(self.layers), images
        for layer in layers[:8]:
            early = layer(early)
        features: Tensor = early
        for index, layer in enumerate(layers[8:]):
            if index and isinstance(layer, nn.Conv2d):
                features = _interleave(early, features, layer.groups)
            features = layer(features)
        return features


def _interleave(first: Tensor, second: Tensor, groups: int) -> Tensor:
    slices = [maps.permute(0, 2, 3, 1).unflatten(3, (groups, -1)) for maps in (first, second)]
    return torch.cat(slices, dim=4).flatten(3).permute(0, 3, 1, 2)


class FeaturePropagation(nn.Module):
    """Carries features along the flow, back in time and then forward."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        directions = "backward_1", "forward_1"
        self.deform_align = nn.ModuleDict(
            {
                d: DeformableAlignment(channels, channels, 2 * channels + 5, REACH)
                for d in directions
            }
        )
        self.backbone = nn.ModuleDict(
            {d: two_convs(2 * channels + 2, channels) for d in directions}
        )
        self.fuse = two_convs(2 * channels + 2, channels)

    def forward(self, features: Tensor, masks: Tensor, flows: Flows) -> Tensor:
        """features: (batch, time, channels, height, width); masks: likewise, with two channels."""
        masks = masks.to(features.dtype)
        frames, swept = list(features.unbind(1)), []
        for direction, (last, links) in zip(self.backbone, sweeps(flows), strict=True):
            align, backbone = self.deform_align[direction], self.backbone[direction]
            frames[last] = frames[last] + backbone(
                _join(frames[last], frames[last], masks[:, last])
            )
            for t, flow, grid, trusted in links:
                condition = _join(frames[t], sample(frames[last], grid), flow, trusted, masks[:, t])
                aligned = align(frames[last], condition, flow)
                frames[t] = aligned + backbone(_join(frames[t], aligned, masks[:, t]))
                last = t
            swept.append(stack_frames(frames))
        fused: Tensor = self.fuse(_join(*swept, masks.flatten(0, 1)))
        return features + torch.unflatten(fused, 0, features.shape[:2])


def _join(*maps: Tensor) -> Tensor:
    """Along the channels, in the first one's precision and with channels last."""
    return torch.cat([m.to(maps[0].dtype).permute(0, 2, 3, 1) for m in maps], 3).permute(0, 3, 1, 2)


class Encoded(NamedTuple):
    """What the generator knows of each frame alone; each is (batch, time, channels, ...)."""

    features: Tensor
    #: The hole, and what propagation left of it, as booleans.
    masks: Tensor
    #: The frame that the encoder saw.
    start: Tensor


class Generator(nn.Module):
    def __init__(
        self, width_factor: float = 1, blocks: int = 8, start_from_fill: bool = False
    ) -> None:
        super().__init__()
        self.start_from_fill = start_from_fill
        narrow, channels, dim, fused = scaled(width_factor, 64, 128, 512, 40)
        self.encoder = Encoder(width_factor)
        self.decoder = nn.Sequential(
            UpConv(channels, channels),
            leaky(),
            conv(channels, narrow),
            leaky(),
            UpConv(narrow, narrow),
            leaky(),
            conv(narrow, 3 + ALTERNATIVES * start_from_fill),
        )
        self.ss = nn.ModuleDict({"embedding": Split(channels, dim)})
        self.sc = nn.ModuleDict(
            {"embedding": Compose(dim, channels), "bias_conv": conv(channels, channels)}
        )
        self.feat_prop_module = FeaturePropagation(channels)
        self.transformers = Transformer(dim, fused, blocks)
        initialise(self, published=width_factor >= 1 and not start_from_fill)
        if start_from_fill:
            zero(self.decoder[-1])

    def compilable(self) -> list[nn.Module]:
        """In parts, so that one compilation serves every block and every frame of a sweep."""
        sweeping = self.feat_prop_module
        repeated = *sweeping.deform_align.values(), *sweeping.backbone.values()
        return [self.encoder, *repeated, *self.transformers.transformer, self.decoder]

    def encode(self, frames: Tensor, masks: Tensor, unfilled: Tensor) -> Encoded:
        """frames and unfilled: as `propagate` returns them; masks: the whole holes."""
        start = fill_from_borders(frames, unfilled) if self.start_from_fill else frames
        both = torch.cat([masks, unfilled], 2)
        features = self.encoder(_join(start.flatten(0, 1), both.flatten(0, 1)))
        return Encoded(features.unflatten(0, frames.shape[:2]), both > 0, start)

    def decode(self, encoded: Encoded, flows: Flows) -> Tensor:
        """The frames that the flows join come first; any others are references.

        Returns frames in about [-1, 1]: all in training, else without the references.
        """
        features, masks = encoded.features, encoded.masks[..., ::SCALE, ::SCALE].float()
        clips, time, _, height, width = features.shape
        local = flows.forward.shape[1] + 1
        shown = time if self.training else local
        carried = self.feat_prop_module(
            features[:, :local], masks[:, :local], Flows(*map(_reduce, flows))
        )
        features = stack_frames([*carried.unbind(1), *features[:, local:].unbind(1)])
        tokens = self.transformers(self.ss["embedding"](features), masks[:, :shown, :1])
        tokens, features = (
            each.unflatten(0, (clips, time))[:, :shown].flatten(0, 1) for each in (tokens, features)
        )
        composed = self.sc["bias_conv"](self.sc["embedding"](tokens, (height, width)))
        drawn = self.decoder(channels_last(features + composed))
        if self.start_from_fill:
            start, holes = (t[:, :shown].flatten(0, 1) for t in (encoded.start, encoded.masks))
            painted = correct(start, drawn, *holes.split(1, dim=1))
        else:
            painted = drawn.float().tanh()
        return torch.unflatten(painted, 0, (clips, shown))

    def forward(self, frames: Tensor, masks: Tensor, unfilled: Tensor, flows: Flows) -> Tensor:
        return self.decode(self.encode(frames, masks, unfilled), flows)


def _reduce(flow: Tensor) -> Tensor:
    smaller = F.interpolate(flow.flatten(0, 1), scale_factor=1 / SCALE, mode="bilinear")
    return torch.unflatten(smaller, 0, flow.shape[:2]) / SCALE
