"""Inpainting a video, and completing its flow, in plain Python."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from trainers.engine.context import Context
from trainers.engine.pictures import PathLike, Picture, Pictures, is_one, is_path, listed, place
from trainers.engine.predictor import Predictor, TrainerT
from trainers.video_inpainting.flow_trainer import FlowCompletion
from trainers.video_inpainting.media.masks import LOSSY_FORMATS
from trainers.video_inpainting.prediction import VIDEO_FILE, Prediction
from trainers.video_inpainting.streaming import complete_flows
from trainers.video_inpainting.trainer import VideoInpainting


class StagePredictor(Predictor[TrainerT]):
    """A video is a file, a folder of frames, or pictures. So are masks: one, or one a frame."""

    @contextmanager
    def _running(self, dataset: Path | None = None) -> Iterator[Context]:
        with super()._running(dataset) as context:
            # The flow's estimator changes it.
            context.callback(cv2.setNumThreads, cv2.getNumThreads())
            yield context

    def _prediction(self, video: Pictures, masks: Pictures, context: Context) -> Prediction:
        if isinstance(masks, np.ndarray) and masks.ndim == 3 and masks.shape[2] > 4:
            masks = list(masks)
        for name, given, put in ("video", video, place), ("masks", masks, _place_mask):
            target = context.dataset / name
            if is_one(given):
                put(given, target)
                continue
            target.mkdir()
            for number, each in enumerate(listed(given)):
                put(each, target / f"{number:05d}")
        return Prediction(self.trainer.config, context)


def _place_mask(mask: Picture, stem: Path) -> None:
    """A mask's transparency, and the noise of its compression, tell what is hole."""
    if is_path(mask):
        return place(mask, stem)
    if isinstance(mask, Image.Image) and mask.mode not in ("I", "F"):
        suffix = ".webp" if mask.format in LOSSY_FORMATS else ".png"
        return mask.save(stem.with_suffix(suffix), lossless=True, exif=mask.getexif())
    array = np.asarray(mask)
    pixels = array if array.dtype == np.uint8 else (array != 0).astype(np.uint8)
    _place_mask(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels), stem)


class InpaintingPredictor(StagePredictor[VideoInpainting]):
    def predict(self, video: Pictures, masks: Pictures) -> np.ndarray:
        """(frames, height, width, RGB) bytes."""
        with self._running() as context:
            job = self._prediction(video, masks, context)
            painted = self.trainer.inpaint_stream(job.frames(), job.count)
            return np.stack(list(job.inpainted(painted)))

    def save_video(self, video: Pictures, masks: Pictures, file: PathLike) -> None:
        """An MP4 with the source's timing and sound, in memory that does not grow with it."""
        with self._running() as context:
            job, folder = self._prediction(video, masks, context), context.task.folder
            painted = self.trainer.inpaint_stream(job.frames(), job.count)
            job.write_video(painted, folder, self.trainer.config.fps, save_frames=False)
            shutil.move(folder / VIDEO_FILE, Path(file).expanduser())


class FlowPredictor(StagePredictor[FlowCompletion]):
    def predict(self, video: Pictures, masks: Pictures) -> np.ndarray:
        """(frames − 1, forward and backward, height, width, x and y), at the working size."""
        with self._running() as context:
            job, length = (
                self._prediction(video, masks, context),
                self.trainer.config.subvideo_length,
            )
            frames = complete_flows(job.frames(), job.count, self.trainer.complete, length)
            flows = np.stack([frame.flows.float().cpu().numpy() for frame in frames])
        return np.moveaxis(flows[1:], 2, -1)
