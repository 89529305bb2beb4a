"""Pictures of one clip: panels from top to bottom. Inputs are (..., channels, height, width)."""

import torch
from PIL import Image
from torch import Tensor

from trainers.engine.clips import Clip
from trainers.video_inpainting.clips import to_bytes

#: The later of the two frames that are shown, if the clip is that long.
LATER_FRAME = 5
FPS = 5


def picture(*panels: Tensor) -> Image.Image:
    """Of RGB in [-1, 1]."""
    return Image.fromarray(to_bytes(torch.cat(panels, dim=-2)).cpu().numpy())


def moving_picture(*panels: Tensor) -> Clip:
    return Clip(to_bytes(torch.cat(panels, dim=-2)).cpu().numpy(), FPS)


def flow_picture(truth: Tensor, result: Tensor, mask: Tensor) -> Image.Image:
    """The true flow, the same with its hole in black, and the result, in the same colours."""
    from torchvision.utils import flow_to_image

    true, found = flow_to_image(torch.stack([truth, result]).float()) / 127.5 - 1
    return picture(true, true.masked_fill(mask > 0, -1), found)


def edge_picture(truth: Tensor, result: Tensor, mask: Tensor) -> Image.Image:
    return picture(
        *(2 * each.expand(3, -1, -1) - 1 for each in (truth, truth * (1 - mask), result))
    )
