"""Inpainting a video of any length, with only a stretch of it in memory.

Each stage takes a stream of frames and yields one, reading ahead just as far as it must.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from trainers.video_inpainting.clips import normalise, to_bytes
from trainers.video_inpainting.filling import propagate
from trainers.video_inpainting.flow.warping import Flows
from trainers.video_inpainting.networks.generator import Encoded, Generator

T = TypeVar("T")

#: How far a chunk sees into its neighbours: in flows, and in frames.
FLOW_CONTEXT, PROPAGATION_CONTEXT = 5, 10
FRAMES_ENCODED_TOGETHER = 8

#: From flows and their frames' masks to the completed flows.
CompleteFlows = Callable[[Flows, Tensor], Flows]


@dataclass(frozen=True)
class Frame:
    #: (height, width, RGB) bytes.
    pixels: Tensor
    #: (height, width) bytes, 1 in the hole.
    mask: Tensor
    #: (2, 2, height, width): forward and backward flow between the frame before and this one.
    #: The first frame's is never read.
    flows: Tensor


@dataclass(frozen=True)
class Settings:
    #: Frames over which pixels are copied.
    propagation_length: int
    #: Frames among which references are chosen.
    subvideo_length: int
    neighbor_length: int
    ref_stride: int
    interpolation: str
    #: Whether the mean of a frame's results is rounded down to a byte each time.
    whole_bytes: bool


class Window(NamedTuple):
    local: range
    references: list[int]
    #: The frames that must be at hand. It never starts earlier than the window before.
    reach: range


class Reel(deque[T]):
    """The part of a stream that is still needed."""

    def __init__(self, stream: Iterable[T]) -> None:
        super().__init__()
        self._stream, self._first = iter(stream), 0

    def advance_to(self, span: range) -> list[T]:
        for _ in range(span.start - self._first):
            self.popleft()
        self._first = span.start
        self.extend(islice(self._stream, max(0, len(span) - len(self))))
        return list(islice(self, len(span)))


def _chunks(count: int, length: int, context: int) -> Iterator[tuple[range, slice]]:
    """Each chunk with its context, and where the chunk itself lies in that."""
    for start in range(0, count, length):
        span = range(max(0, start - context), min(count, start + length + context))
        yield span, slice(start - span.start, start - span.start + length)


def _masks(frames: Sequence[Frame]) -> Tensor:
    return torch.stack([frame.mask for frame in frames])[None, :, None].float()


def _flows(frames: Sequence[Frame]) -> Flows:
    return Flows(*torch.stack([frame.flows for frame in frames])[None, 1:].float().unbind(2))


def complete_flows(
    frames: Iterable[Frame], count: int, complete: CompleteFlows, length: int
) -> Iterator[Frame]:
    """The same frames with their flow completed, `length` pairs at a time."""
    reel = Reel(frames)
    yield from reel.advance_to(range(1))
    for pairs, kept in _chunks(count - 1, length, FLOW_CONTEXT):
        yield from _completed(reel.advance_to(range(pairs.start, pairs.stop + 1)), kept, complete)


def _completed(chunk: list[Frame], kept: slice, complete: CompleteFlows) -> list[Frame]:
    """A function of its own, so that one chunk's tensors are gone before the next's are made."""
    flows = torch.stack([flow[0, kept] for flow in complete(_flows(chunk), _masks(chunk))], dim=1)
    return [replace(frame, flows=pair) for frame, pair in zip(chunk[1:][kept], flows, strict=True)]


def _encode(
    frames: Iterable[Frame], count: int, generator: Generator, settings: Settings
) -> Iterator[tuple[Frame, Encoded]]:
    """A frame takes part in many windows, but is encoded once."""
    reel = Reel(frames)
    for span, kept in _chunks(count, settings.propagation_length, PROPAGATION_CONTEXT):
        yield from _encoded(reel.advance_to(span), kept, generator, settings.interpolation)


def _encoded(
    chunk: list[Frame], kept: slice, generator: Generator, interpolation: str
) -> Iterator[tuple[Frame, Encoded]]:
    masks = _masks(chunk)
    images = normalise(torch.stack([frame.pixels for frame in chunk]))[None]
    images, unfilled = propagate(images, masks, _flows(chunk), interpolation)
    stop = min(kept.stop, len(chunk))
    for start in range(kept.start, stop, FRAMES_ENCODED_TOGETHER):
        part = slice(start, min(start + FRAMES_ENCODED_TOGETHER, stop))
        encoded = generator.encode(images[:, part], masks[:, part], unfilled[:, part])
        for at, frame in enumerate(chunk[part]):
            yield frame, Encoded(*(each[:, at] for each in encoded))


def windows(count: int, settings: Settings) -> Iterator[Window]:
    half, stride = settings.neighbor_length // 2, settings.ref_stride
    distance = stride * (settings.subvideo_length // stride // 2)
    for centre in range(0, count, max(half, 1)):
        local = range(max(0, centre - half), min(count, centre + half + 1))
        around = range(max(0, centre - distance), min(count, centre + distance))
        if count <= settings.subvideo_length:
            around = range(count)
        reach = range(min(local.start, around.start), max(local.stop, around.stop))
        yield Window(local, [frame for frame in around[::stride] if frame not in local], reach)


def inpaint(
    frames: Iterable[Frame], count: int, generator: Generator, settings: Settings
) -> Iterator[Tensor]:
    """From frames with completed flow to (height, width, RGB) floats in [0, 255]."""
    reel = Reel(_encode(frames, count, generator, settings))
    painted: dict[int, Tensor] = {}
    for local, references, reach in windows(count, settings):
        yield from (painted.pop(number) for number in list(painted) if number < local.start)
        at_hand = reel.advance_to(reach)
        seen = [at_hand[number - reach.start] for number in (*local, *references)]
        neighbours = [frame for frame, _ in seen[: len(local)]]
        results = _paint(neighbours, [encoded for _, encoded in seen], generator)
        for number, result in zip(local, results, strict=True):
            mean = (painted.get(number, result) + result) / 2
            painted[number] = mean.floor() if settings.whole_bytes else mean
    yield from painted.values()


def _paint(frames: list[Frame], seen: list[Encoded], generator: Generator) -> Tensor:
    pixels = torch.stack([frame.pixels for frame in frames])
    holes = torch.stack([frame.mask for frame in frames])[..., None] > 0
    if holes.any():
        encoded = Encoded(*(torch.stack(each, dim=1) for each in zip(*seen, strict=True)))
        pixels = torch.where(holes, to_bytes(generator.decode(encoded, _flows(frames))[0]), pixels)
    return pixels.float()
