"""Estimating flow: with OpenCV's DIS, which needs no weights, or with RAFT."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainers.engine.batches import prefetch
from trainers.engine.context import Context
from trainers.engine.pretrained import read_tensors
from trainers.errors import JobError
from trainers.fitting import require_fit
from trainers.video_inpainting.config import ClipConfig

RAFT_SMALLEST_SIDE = 128
#: Pixels of frame pairs that a GPU is given at once: 16 pairs of 432×240.
RAFT_GPU_PIXELS = 16 * 432 * 240
#: From the names in the authors' files to torchvision's, applied in this order.
RAFT_NAMES = (
    (r"^module\.", ""),
    (r"^([fc]net)\.conv1\.", r"\1.convnormrelu.0."),
    (r"^([fc]net)\.norm1\.", r"\1.convnormrelu.1."),
    (r"^([fc]net)\.conv2\.", r"\1.conv."),
    (r"(layer\d\.\d)\.conv(\d)\.", r"\1.convnormrelu\2.0."),
    (r"(layer\d\.\d)\.norm([12])\.", r"\1.convnormrelu\2.1."),
    (r"^fnet", "feature_encoder"),
    (r"^cnet", "context_encoder"),
    (r"\.encoder\.convc(\d)", r".motion_encoder.convcorr\1.0"),
    (r"\.encoder\.convf(\d)", r".motion_encoder.convflow\1.0"),
    (r"\.encoder\.conv\.", ".motion_encoder.conv.0."),
    (r"\.gru\.conv([zrq])\.", r".gru.conv\g<1>1."),
    (r"\.gru\.conv([zrq])(\d)", r".recurrent_block.convgru\2.conv\1"),
    (r"^update_block\.mask\.0", "mask_predictor.convrelu.0"),
    (r"^update_block\.mask\.2", "mask_predictor.conv"),
)


class Estimator(Protocol):
    #: Differs if the flow does.
    name: str
    #: How many pixels beyond an object its motion shows in the flow.
    bleed: int

    def __call__(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """For each two neighbours, (2, 2, height, width): forward, then backward flow."""


class Dis:
    name = "dis-medium"
    bleed = 12

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def __call__(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
        return prefetch(self._pair, pairwise(greys), self._threads)

    @staticmethod
    def _pair(pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        no_guess = np.empty(0)
        return np.stack([dis.calc(a, b, no_guess) for a, b in (pair, pair[::-1])]).transpose(
            0, 3, 1, 2
        )


class Raft:
    bleed = 0

    def __init__(self, weights: Path | None, iterations: int, device: torch.device) -> None:
        tensors = _renamed(read_tensors(weights)) if weights else _download_raft()
        size = "large" if "mask_predictor.conv.weight" in tensors else "small"
        self._network = _build_raft(size, tensors).to(device).eval()
        self._iterations, self._device = iterations, device
        digest = hashlib.sha256()
        for tensor in self._network.parameters():
            digest.update(tensor.detach().cpu().numpy().tobytes())
        self.name = f"raft-{size}-{digest.hexdigest()[:8]}-{iterations}-iterations"

    def __call__(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        pairs = pairwise(frames)
        for pair in pairs:
            height, width, _ = pair[0].shape
            more = RAFT_GPU_PIXELS // (height * width) - 1 if self._device.type == "cuda" else 0
            yield from self._pairs(np.array([pair, *islice(pairs, max(more, 0))]))

    @torch.no_grad()
    def _pairs(self, pixels: np.ndarray) -> np.ndarray:
        """pixels: (pairs, 2, height, width, RGB)."""
        images = torch.from_numpy(pixels).to(self._device).flatten(0, 1).permute(0, 3, 1, 2)
        size = images.shape[-2:]
        enlarged = [max(side, RAFT_SMALLEST_SIDE) for side in size]
        with torch.autocast(self._device.type, enabled=False):
            first = F.interpolate(images / 127.5 - 1, enlarged, mode="bilinear")
            second = first.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
            flow = self._network(first, second, self._iterations)[-1]
            flow = F.interpolate(flow, size, mode="bilinear")
        ratios = np.array([size[1] / enlarged[1], size[0] / enlarged[0]], np.float32)
        flows: np.ndarray = flow.unflatten(0, (-1, 2)).cpu().numpy() * ratios[:, None, None]
        return flows


def _renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in RAFT_NAMES:
            name = re.sub(pattern, replacement, name)
        # The authors' files hold each downsample.1 a second time.
        if ".norm3." not in name:
            renamed[name] = tensor
    return renamed


def _build_raft(size: str, tensors: dict[str, Tensor]) -> nn.Module:
    from torchvision.models import get_model

    network: nn.Module = get_model(f"raft_{size}", weights=None)
    ours = network.state_dict()
    # Older files have no counters.
    found = {name: tensor for name, tensor in ours.items() if name.endswith("num_batches_tracked")}
    found |= {name: tensor for name, tensor in tensors.items() if isinstance(tensor, Tensor)}
    require_fit(ours, found, "config.raft_weights holds no RAFT, its authors' or torchvision's")
    network.load_state_dict(found)
    return network


def _download_raft() -> dict[str, Tensor]:
    from torchvision.models.optical_flow import Raft_Large_Weights

    try:
        return dict(
            Raft_Large_Weights.C_T_V1.get_state_dict(
                progress=False, check_hash=True, weights_only=True
            )
        )
    except OSError as error:
        raise JobError(
            "download_failed",
            f"cannot get RAFT's weights from PyTorch ({error}). Without internet, upload them with "
            "PUT /models/{name} and give that name as config.raft_weights, "
            "or set config.flow to dis",
        ) from error


def build_estimator(config: ClipConfig, context: Context) -> Estimator:
    """DIS stands in where stored flow cannot exist."""
    # Frames are spread over the job's own threads.
    cv2.setNumThreads(1)
    if config.flow == "raft":
        return Raft(context.referenced("raft_weights"), config.raft_iterations, context.device)
    return Dis(context.task.threads)
