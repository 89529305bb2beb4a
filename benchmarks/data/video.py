"""Video inpainting in plain PyTorch. A video is read whole, as ProPainter's scripts do."""

import random
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import av
import cv2
import numpy as np
import torch
from PIL import Image

from benchmarks.data.peer import Peer
from trainers.engine.clips import Clip
from trainers.engine.trainer import Scores
from trainers.video_inpainting.evaluation import protocol
from trainers.video_inpainting.media.blobs import random_masks
from trainers.video_inpainting.media.frames import resized
from trainers.video_inpainting.media.masks import dilated
from trainers.video_inpainting.sample import HEIGHT, WIDTH, render_video
from trainers.video_inpainting.streaming import Frame, complete_flows, inpaint

FILM_FRAMES = 4


class Video(Peer):
    trainer_name, samples, score = "video_inpainting", 40, "psnr"
    training: ClassVar = {"steps": 2, "batch_size": 1, "local_frames": 3, "reference_frames": 1}
    scoring: ClassVar = {"max_side": WIDTH}

    @staticmethod
    def adapt(dataset: Path) -> None:
        """Both sides are scored on the same holes."""
        (dataset / "test_masks").mkdir()
        for number, video in enumerate(sorted(dataset.glob("test/*"))):
            _write_mask(dataset / f"test_masks/{video.name}.png", number)

    @staticmethod
    def write_inputs(dataset: Path, scale: int) -> tuple[Path, dict[str, Any]]:
        (inputs := dataset.with_suffix(".footage")).mkdir()
        shot = np.stack(list(render_video(25, random.Random(0))))
        there_and_back = np.concatenate([shot, shot[::-1]])
        frames = np.resize(there_and_back, (scale * FILM_FRAMES, *shot.shape[1:]))
        Clip(frames, 25).write(inputs / "video.mp4")
        _write_mask(inputs / "mask.png", 0)
        return inputs, {}

    def read(self, folder: Path) -> tuple[np.ndarray, np.ndarray]:
        size = self.config.image_width, self.config.image_height
        files = sorted(folder.iterdir())
        pixels = np.stack([resized(np.array(Image.open(file)), size) for file in files])
        return pixels, _flows(pixels)

    def frames(self, pixels: Any, flows: Any, mask_file: Path) -> list[Frame]:
        mask = Image.open(mask_file).resize(pixels.shape[2:0:-1], Image.Resampling.NEAREST)
        hole = dilated(np.array(mask) // 255, self.config.mask_dilation)
        pixels, hole, flows = (torch.as_tensor(a).to(self.device) for a in (pixels, hole, flows))
        return [Frame(each, hole, flows[max(0, at - 1)]) for at, each in enumerate(pixels)]

    def prepare(self) -> Any:
        return list(self.loader(self.read, sorted(self.dataset.glob("*/scene*/")), None))

    def evaluate(self) -> Scores:
        model, videos, psnrs, ssims = self.model, sorted(self.dataset.glob("test/*")), [], []
        for video, (pixels, flows) in zip(
            videos, self.loader(self.read, videos, None), strict=True
        ):
            frames = self.frames(pixels, flows, self.dataset / f"test_masks/{video.name}.png")
            count, settings = len(frames), protocol(self.config.interpolation)
            completed = complete_flows(frames, count, model.complete, count)
            painted = inpaint(completed, count, model.generator, settings)
            for image, truth in zip(painted, pixels, strict=True):
                x, y = image.cpu().double().numpy(), truth.double().numpy()
                psnrs.append(cv2.PSNR(x, y))
                ssims.append(_ssim(x, y))
        return {"psnr": float(np.mean(psnrs)), "ssim": float(np.mean(ssims))}

    def predict(self) -> None:
        with av.open(self.dataset / "video.mp4") as film:
            pixels = np.stack([frame.to_ndarray(format="rgb24") for frame in film.decode(video=0)])
        frames = self.frames(pixels, _flows(pixels), self.dataset / "mask.png")
        painted = torch.stack(list(self.model.inpaint_stream(frames, len(frames))))
        Clip(painted.byte().cpu().numpy(), 25).write(self.task.folder / "inpainted.mp4")


def _write_mask(file: Path, seed: int) -> None:
    (mask,) = random_masks([0], HEIGHT, WIDTH, np.random.default_rng(seed))
    Image.fromarray(mask * 255).save(file)


def _flows(pixels: np.ndarray) -> np.ndarray:
    cv2.setNumThreads(torch.get_num_threads())
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in pixels]
    flows = [[dis.calc(a, b, None), dis.calc(b, a, None)] for a, b in pairwise(greys)]
    return np.array(flows, np.float16).transpose(0, 1, 4, 2, 3)


def _ssim(x: np.ndarray, y: np.ndarray) -> float:
    """As scikit-image computes it."""
    side = min(65, *x.shape[:2])
    side -= 1 - side % 2
    inner = (slice(side // 2, -(side // 2)),) * 2
    mx, my, xx, yy, xy = (cv2.blur(a, (side, side))[inner] for a in (x, y, x * x, y * y, x * y))
    c1, c2, unbiased = 2.55**2, 7.65**2, side**2 / (side**2 - 1)
    above = (2 * mx * my + c1) * (2 * unbiased * (xy - mx * my) + c2)
    return float(
        np.mean(above / (mx**2 + my**2 + c1) / (unbiased * (xx + yy - mx**2 - my**2) + c2))
    )
