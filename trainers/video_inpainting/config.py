"""Settings of flow completion and video inpainting."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from trainers.config import TrainerConfig
from trainers.references import Reference
from trainers.strict import Line

#: The networks halve a frame three times.
SIDE_MULTIPLE = 8
SMALLEST_SIDE = 16
#: A longer video is cut into shots for training and scoring. No benchmark has one.
LONGEST_SHOT = 200
#: Any video may then be cut, and each of its shots still holds a clip.
LONGEST_CLIP = LONGEST_SHOT // 2 - 1
VGG_WEIGHTS = "timm/vgg16.tv_in1k"

Side = Annotated[int, Field(ge=SMALLEST_SIDE, le=4096, multiple_of=SIDE_MULTIPLE)]
Weight = Annotated[float, Field(ge=0, le=1000)]
AdversarialLoss = Literal["hinge", "nsgan", "lsgan"]


class ClipConfig(TrainerConfig):
    """What both stages have."""

    model_keys: ClassVar[frozenset[str]] = frozenset({"width_factor", "start_from_fill", "blocks"})
    dataset_keys: ClassVar[frozenset[str]] = frozenset({"video_root"})

    width_factor: float = Field(1, ge=0.05, le=2, description="Scales every layer's channels.")
    start_from_fill: bool = Field(
        False, description="Fill holes from their borders first, and learn only a correction."
    )

    video_root: Line | None = Field(
        None, description="The folder in the dataset that holds the videos; default all of it."
    )
    image_width: Side = Field(432, description="Frames are stretched to this to train and score.")
    image_height: Side = Field(240, description="Likewise.")
    local_frames: int = Field(
        10, ge=2, le=LONGEST_CLIP, description="Consecutive frames in a training clip."
    )

    flow: Literal["dis", "raft", "stored"] = Field(
        "dis", description="Where flow comes from: OpenCV's DIS, RAFT, or the dataset's .flo files."
    )
    raft_weights: Annotated[Line | None, Reference()] = Field(
        None, description="A RAFT, large or small; default torchvision's C_T_V1, downloaded."
    )
    raft_iterations: int = Field(20, ge=1, le=100, description="RAFT's updates of a flow.")

    mask_dilation: int = Field(
        4, ge=0, le=256, description="Pixels by which holes grow, in scoring and in predict."
    )
    max_side: int = Field(
        720,
        ge=SMALLEST_SIDE,
        le=8192,
        description="predict: larger videos are worked on at this size. The result keeps theirs.",
    )
    subvideo_length: int = Field(
        80, ge=2, le=1000, description="predict: frames worked on together. Memory grows with it."
    )

    @property
    def clip_frames(self) -> int:
        return self.local_frames

    @model_validator(mode="after")
    def _check_clips(self) -> Self:
        if self.raft_weights and self.flow != "raft":
            raise ValueError(
                f"raft_weights has no effect on {self.flow}; set it to null, or flow to raft"
            )
        if self.clip_frames > LONGEST_CLIP:
            raise ValueError(f"local_frames and reference_frames can add up to {LONGEST_CLIP}")
        return self


class FlowCompletionConfig(ClipConfig):
    flow_weight: Weight = Field(0.25, description="Of the flow's L1 error and its smoothness.")
    warp_weight: Weight = Field(0.01, description="Of the census loss of the warped frames.")
    edge_weight: Weight = Field(1, description="Of the loss on motion boundaries.")


class VideoInpaintingConfig(ClipConfig):
    blocks: int = Field(8, ge=1, le=32, description="Transformer blocks.")
    flow_completion: Annotated[Line | None, Reference("flow_completion", carried=True)] = Field(
        None,
        description="A job or model of flow_completion. Default: the one that `weights` carry, "
        "else flow is filled from the holes' borders.",
    )
    interpolation: Literal["nearest", "bilinear"] = Field(
        "nearest", description="How pixels are copied along the flow."
    )
    reference_frames: int = Field(
        6, ge=0, le=LONGEST_CLIP, description="Frames from elsewhere in a training clip's video."
    )

    hole_weight: Weight = Field(1, description="Of the L1 error inside the holes.")
    valid_weight: Weight = Field(1, description="Of the L1 error outside them.")
    perceptual_weight: Weight = Field(0, description="Of LPIPS; above 0 it needs vgg_weights.")
    vgg_weights: Annotated[Line | None, Reference(kinds=("train",))] = Field(
        None, description=f"ImageNet's VGG-16 for LPIPS; default {VGG_WEIGHTS}."
    )
    discriminator: Literal["3d", "2d", "none"] = Field(
        "3d", description="It judges clips, or single frames; or there is no adversarial loss."
    )
    adversarial_loss: AdversarialLoss = Field("hinge", description="The discriminator's game.")
    adversarial_weight: Weight = Field(0.01, description="Of the generator's adversarial loss.")
    warm_discriminator: bool = Field(
        True, description="A warm start takes the discriminator of `weights`, if they have one."
    )
    discriminator_weights: Annotated[Line | None, Reference("video_inpainting", carried=True)] = (
        Field(None, description="Another job or model to take the discriminator from.")
    )

    i3d_weights: Annotated[Line | None, Reference(kinds=("train", "evaluate"))] = Field(
        None, description="Inception I3D (i3d_rgb_imagenet.pt). With it, scores include vfid."
    )
    neighbor_length: int = Field(
        10, ge=1, le=100, description="predict: neighbours that a frame is painted together with."
    )
    ref_stride: int = Field(
        10, ge=1, le=1000, description="predict: frames between two reference frames."
    )
    fps: float = Field(24, ge=0.1, le=1000, description="predict: the rate of a folder of frames.")
    save_frames: bool = Field(False, description="predict: also write lossless PNG frames.")

    @property
    def clip_frames(self) -> int:
        return self.local_frames + self.reference_frames

    @model_validator(mode="after")
    def _check_helpers(self) -> Self:
        if self.discriminator == "none" and self.discriminator_weights:
            raise ValueError("discriminator_weights needs a discriminator")
        if self.perceptual_weight and not self.vgg_weights:
            self.vgg_weights = VGG_WEIGHTS
        return self
