"""The recurrent network that completes flow inside holes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainers.video_inpainting.filling import fill_from_borders
from trainers.video_inpainting.flow.warping import Flows, under_flows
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

#: How far an alignment may look, in cells of an eighth of the frame.
REACH = 5
FRAMES_DECODED_TOGETHER = 24


class FrameConv(nn.Conv3d):
    """A 3-D kernel one frame deep, run as the faster 2-D convolution on (frames, channels, ...)."""

    def forward(self, frames: Tensor) -> Tensor:
        stride, padding, dilation = self.stride[1:], self.padding[1:], self.dilation[1:]
        return F.conv2d(frames, self.weight[:, :, 0], self.bias, stride, padding, dilation)


class SpaceThenTime(nn.Module):
    """A convolution over each frame, then one over every second frame."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Sequential(FrameConv(inputs, outputs, (1, 3, 3), stride, 1), leaky())
        self.conv2 = nn.ModuleDict({"0": nn.Conv3d(outputs, outputs, (3, 1, 1))})

    def forward(self, frames: Tensor, clips: int) -> Tensor:
        frames = self.conv1(frames)
        count, channels, height, width = frames.shape
        # With channels last, time by pixels is an image too, and no value has to move.
        timelines = frames.permute(0, 2, 3, 1).reshape(clips, -1, height * width, channels)
        weight, bias = self.conv2["0"].parameters()
        mixed = F.conv2d(timelines.permute(0, 3, 1, 2), weight[..., 0], bias, 1, (2, 0), (2, 1))
        return mixed.permute(0, 2, 3, 1).reshape(count, height, width, -1).permute(0, 3, 1, 2)


class Stage(nn.ModuleDict):
    """Halves the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(
            {"0": SpaceThenTime(inputs, inputs, 1), "2": SpaceThenTime(inputs, outputs, 2)}
        )

    def forward(self, frames: Tensor, clips: int) -> Tensor:
        for block in self.values():
            frames = F.leaky_relu(block(frames, clips), 0.2)
        return frames


class SecondOrderPropagation(nn.Module):
    """Carries features back in time and then forward, each step aligning the last two."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        inputs = {"backward_": 2 * channels, "forward_": 3 * channels}
        self.deform_align = nn.ModuleDict(
            {d: DeformableAlignment(2 * channels, channels, 3 * channels, REACH) for d in inputs}
        )
        self.backbone = nn.ModuleDict({d: two_convs(inputs[d], channels, 0.1) for d in inputs})
        self.fusion = nn.Conv2d(2 * channels, channels, 1)

    def forward(self, features: Tensor, clips: int) -> Tensor:
        frames = features.unflatten(0, (clips, -1)).unbind(1)
        backward = self._sweep("backward_", [[frame] for frame in reversed(frames)])[::-1]
        forward = self._sweep("forward_", [list(p) for p in zip(frames, backward, strict=True)])
        fused: Tensor = self.fusion(torch.cat([stack_frames(backward), stack_frames(forward)], 1))
        return features + fused

    def _sweep(self, direction: str, steps: list[list[Tensor]]) -> list[Tensor]:
        """Each step's inputs begin with its frame's features."""
        results: list[Tensor] = []
        aligned = last = before = torch.zeros_like(steps[0][0])
        for inputs in steps:
            if results:
                aligned = self.deform_align[direction](
                    torch.cat([last, before], 1), torch.cat([last, inputs[0], before], 1)
                )
            results.append(aligned + self.backbone[direction](torch.cat([*inputs, aligned], 1)))
            last, before = results[-1], last
        return results


class EdgeHead(nn.Module):
    """Finds motion boundaries in a flow. It serves only the edge loss."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.projection = nn.Sequential(conv(2, channels), leaky())
        self.mid_layer_1 = nn.Sequential(conv(channels, channels), leaky())
        self.mid_layer_2 = nn.Sequential(conv(channels, channels))
        self.out_layer = nn.Conv2d(channels, 1, 1)

    def forward(self, flow: Tensor) -> Tensor:
        """From (batch, time, 2, height, width) to probabilities with one channel."""
        projected = self.projection(channels_last(flow.flatten(0, 1)))
        mixed = F.leaky_relu(projected + self.mid_layer_2(self.mid_layer_1(projected)))
        logits: Tensor = self.out_layer(mixed)
        return torch.unflatten(logits.float().sigmoid(), 0, flow.shape[:2])


class Completion(NamedTuple):
    #: The network's own flow, at every pixel.
    predicted: Flows
    #: The predicted flow inside the holes, and the given one outside.
    completed: Flows


class FlowCompleter(nn.Module):
    def __init__(self, width_factor: float = 1, start_from_fill: bool = False) -> None:
        super().__init__()
        self.start_from_fill = start_from_fill
        edge, half, quarter, eighth = scaled(width_factor, 16, 32, 64, 128)
        self.downsample = nn.Sequential(FrameConv(3, half, (1, 5, 5), stride=2), leaky())
        self.encoder1, self.encoder2 = Stage(half, quarter), Stage(quarter, eighth)
        self.mid_dilation = nn.Sequential()
        for dilation in 3, 2, 1:
            dilated = FrameConv(eighth, eighth, (1, 3, 3), padding=dilation, dilation=dilation)
            self.mid_dilation.extend([dilated, leaky()])
        self.feat_prop_module = SecondOrderPropagation(eighth)
        self.decoder2 = _decoder(eighth, quarter).append(leaky())
        self.decoder1 = _decoder(quarter, half).append(leaky())
        self.upsample = _decoder(half, 2 + ALTERNATIVES * start_from_fill)
        self.edgeDetector = EdgeHead(edge)
        if start_from_fill:
            initialise(self, published=False)
            zero(self.upsample[-1])

    def compilable(self) -> list[nn.Module]:
        aligning = self.feat_prop_module.deform_align.values()
        return [self.encoder1, *aligning, self.decoder1, self.upsample, self.edgeDetector]

    def forward(self, flows: Flows, masks: Tensor) -> Completion:
        """masks: (batch, frames, 1, height, width), of the frames that the flows join."""
        ahead, behind = under_flows(masks)
        # Backward flow, played in reverse, is the forward flow of another clip.
        both, holes = (flows.forward, flows.backward.flip(1)), (ahead, behind.flip(1))
        if self.training:
            forward, backward = self._predict(torch.cat(both), torch.cat(holes)).chunk(2)
        else:
            # One after the other, a long video's need half the memory.
            forward, backward = map(self._predict, both, holes)
        predicted = Flows(forward, backward.flip(1))
        return Completion(predicted, Flows(*map(torch.lerp, flows, predicted, (ahead, behind))))

    def _predict(self, flow: Tensor, masks: Tensor) -> Tensor:
        clips, flow, masks = len(flow), flow.flatten(0, 1), masks.flatten(0, 1)
        if self.start_from_fill:
            start = fill_from_borders(flow, masks)
            # The right correction does not depend on how fast the camera pans.
            shown = start - start.mean((-2, -1), keepdim=True)
        else:
            start = shown = flow * (1 - masks)
        padded = F.pad(torch.cat([shown, masks], 1), (2, 2, 2, 2), "replicate")
        skip = self.encoder1(self.downsample(channels_last(padded)), clips)
        deep = self.feat_prop_module(self.mid_dilation(self.encoder2(skip, clips)), clips)
        # Without gradients, the decoder's large maps need not all exist at once.
        together = len(deep) if self.training else FRAMES_DECODED_TOGETHER
        parts = zip(*(each.split(together) for each in (deep, skip, start, masks)), strict=True)
        return torch.unflatten(torch.cat([self._decode(*part) for part in parts]), 0, (clips, -1))

    def _decode(self, deep: Tensor, skip: Tensor, start: Tensor, masks: Tensor) -> Tensor:
        outputs: Tensor = self.upsample(self.decoder1(self.decoder2(deep) + skip))
        return correct(start, outputs, masks, masks) if self.start_from_fill else outputs.float()


def _decoder(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, inputs), leaky(), UpConv(inputs, outputs))
