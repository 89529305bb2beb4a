"""A user's video on its way to the networks at their size, and back at its own."""

from collections.abc import Iterator
from itertools import chain, repeat, tee
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from trainers.engine.context import Context
from trainers.engine.trainer import Scores
from trainers.errors import DataError
from trainers.video_inpainting.config import SIDE_MULTIPLE, SMALLEST_SIDE, ClipConfig
from trainers.video_inpainting.filling import fill_from_borders
from trainers.video_inpainting.flow.estimators import build_estimator
from trainers.video_inpainting.flow.files import flow_names, write_flow
from trainers.video_inpainting.footage import check_mask_count, find_footage
from trainers.video_inpainting.media.encoding import Repaint, rewrite
from trainers.video_inpainting.media.frames import read_frames
from trainers.video_inpainting.media.masks import Size, covering, dilated, read_masks, stretched
from trainers.video_inpainting.streaming import Frame

VIDEO_FILE = "inpainted.mp4"


def working_size(size: Size, max_side: int) -> Size:
    longest = max(*size, max_side)
    width, height = (
        max(SMALLEST_SIDE, side * max_side // longest // SIDE_MULTIPLE * SIDE_MULTIPLE)
        for side in size
    )
    return width, height


class Prediction:
    """The source is decoded again for the result, so no frame waits in memory at full size."""

    def __init__(self, config: ClipConfig, context: Context) -> None:
        self._config, self._context = config, context
        footage = find_footage(context.dataset)
        self._video, self._masks = footage.video, footage.masks
        self._size = _size(next(read_frames(self._video)))
        # A first reading finds a bad file at once, and a film's header often miscounts.
        self.count = self._count(self._of_one_size())
        self._mask_count = self._count(read_masks(self._masks))
        check_mask_count(self._video, self.count, self._masks, self._mask_count)
        for each, used in (self._video, self.count), (self._masks, self._mask_count):
            source = context.report.source(str(each))
            source.use(used)
            for stray in each.strays:
                source.skip("stray images", stray)
        self._working = working_size(self._size, config.max_side)
        self._estimator = build_estimator(config, context)
        self._done = 0
        self._warn()

    def _count(self, images: Iterator[np.ndarray]) -> int:
        count = 0
        for _ in images:
            count += 1
            self._context.advance()
        return count

    def _of_one_size(self) -> Iterator[np.ndarray]:
        for number, pixels in enumerate(read_frames(self._video, self._context.task.threads)):
            if _size(pixels) != self._size:
                raise DataError(
                    "{} is {}×{}, but the first frame is {}×{}; give frames of one size".format(
                        self._video.shown(number), *_size(pixels), *self._size
                    )
                )
            yield pixels

    def _warn(self) -> None:
        if self._config.flow == "stored":
            self._context.notice("a new video has no stored flow, so DIS estimates it")
        if not any(mask.any() for mask in read_masks(self._masks)):
            self._context.notice(
                f"{self._masks.shown(0)} and any further masks are black, so nothing is removed; "
                "paint the hole white"
            )
        (width, height), (across, down) = self._size, _size(next(read_masks(self._masks)))
        if (width - height) * (across - down) < 0:
            self._context.notice(
                f"{self._masks.shown(0)} is {across}×{down} and is stretched over {self._video}, "
                f"which is shown as {width}×{height}; draw masks on the upright picture"
            )

    def summary(self) -> Scores:
        return {
            "frames": self.count,
            "size": "{}x{}".format(*self._size),
            "working_size": "{}x{}".format(*self._working),
            "flow_estimator": self._estimator.name,
        }

    def advance(self) -> None:
        self._context.advance(self._done, self.count)

    def _holes(self, size: Size) -> Iterator[np.ndarray]:
        """Masks grow by pixels of the source, whatever size the networks work at."""
        grown = (
            covering(dilated(stretched(mask, self._size), self._config.mask_dilation), size)
            for mask in read_masks(self._masks)
        )
        return repeat(next(grown), self.count) if self._mask_count == 1 else grown

    def _reduced(self) -> Iterator[np.ndarray]:
        for pixels in read_frames(self._video):
            self.advance()
            # A wider filter would smear what is in the hole over its border.
            yield cv2.resize(pixels, self._working, interpolation=cv2.INTER_AREA)

    def frames(self) -> Iterator[Frame]:
        pixels, ahead = tee(self._reduced())
        nothing = np.zeros((2, 2, *self._working[::-1]), np.float32)
        flows = chain([nothing], self._estimator(ahead))
        before = None
        for image, hole, flow in zip(pixels, self._holes(self._working), flows, strict=True):
            wider = self._on_device(dilated(hole, self._estimator.bleed))
            pair = self._on_device(flow)
            if before is not None and self._estimator.bleed:
                # The holes would otherwise inherit the motion of what is to be removed.
                pair = fill_from_borders(pair, torch.stack([before, wider])[:, None])
            before = wider
            yield Frame(self._on_device(image), self._on_device(hole), pair.half())

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._context.device)

    def _repainter(self, painted: Iterator[Tensor]) -> Repaint:
        holes = self._holes(self._size)

        def repaint(pixels: np.ndarray) -> np.ndarray:
            small = next(painted).to(torch.uint8).cpu().numpy()
            filling = cv2.resize(small, self._size, interpolation=cv2.INTER_CUBIC)
            return cv2.copyTo(filling, next(holes), pixels.copy())

        return repaint

    def inpainted(self, painted: Iterator[Tensor]) -> Iterator[np.ndarray]:
        """The source's frames with their holes filled."""
        return map(self._repainter(painted), read_frames(self._video))

    def write_video(
        self, painted: Iterator[Tensor], folder: Path, fps: float, save_frames: bool
    ) -> None:
        fill = self._repainter(painted)
        if save_frames:
            (folder / "frames").mkdir()

        def repaint(pixels: np.ndarray) -> np.ndarray:
            result = fill(pixels)
            if save_frames:
                file = folder / "frames" / f"{self._video.stem(self._done)}.png"
                Image.fromarray(result).save(file, compress_level=1)
            self._done += 1
            self.advance()
            return result

        rewrite(self._video, repaint, folder / VIDEO_FILE, fps)

    def write_flows(self, frames: Iterator[Frame], folder: Path) -> None:
        (folder / "flow").mkdir()
        next(frames)
        for self._done, frame in enumerate(frames, 1):
            names = flow_names(self._video.stem(self._done - 1), self._video.stem(self._done))
            for name, flow in zip(names, frame.flows.cpu().numpy(), strict=True):
                write_flow(folder / "flow" / name, flow.transpose(1, 2, 0))
            self.advance()


def _size(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]
