"""Settings of text-to-motion diffusion."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from trainers.config import Share, TrainerConfig
from trainers.references import Reference
from trainers.strict import Line, StrictModel
from trainers.text_to_motion.skeletons import MAX_FRAMES

CLIP = "openai/clip-vit-base-patch32"
#: For a model that was trained with caption dropout.
GUIDANCE = 1.5


class MotionConfig(TrainerConfig):
    """What both trainers need to read clips."""

    fps: float | None = Field(
        None, ge=1, le=240, description="The clips' rate; default 20, or 12.5 for KIT-ML's layout."
    )
    feat_bias: float = Field(
        1, ge=0.01, le=1000, description="Magnifies the root's features and the foot contacts."
    )


class Prompt(StrictModel):
    text: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1024)
    ] = Field(description="What the figure does.")
    length: int = Field(120, ge=1, le=MAX_FRAMES, description="In frames.")


class TextToMotionConfig(MotionConfig):
    model_keys: ClassVar[frozenset[str]] = frozenset(
        {
            "fps",
            "feat_bias",
            "text_encoder",
            "width",
            "ff_width",
            "layers",
            "heads",
            "attention",
            "convolution",
            "text_width",
            "text_ff_width",
            "text_layers",
            "text_heads",
            "prediction",
            "diffusion_steps",
            "caption_dropout",
        }
    )

    text_encoder: Annotated[Line | None, Reference()] = Field(
        CLIP, description="A Hugging Face encoder, which stays frozen; null hashes each word."
    )
    width: int = Field(512, ge=2, le=8192, multiple_of=2, description="Channels of a frame.")
    ff_width: int = Field(1024, ge=1, le=32768, description="Those of a feed-forward layer.")
    layers: int = Field(8, ge=1, le=64, description="Blocks of the denoiser.")
    heads: int = Field(8, ge=1, le=128, description="Its attention heads.")
    attention: Literal["linear", "full"] = Field(
        "linear", description="Between frames, and from frames to tokens."
    )
    convolution: int = Field(
        0,
        ge=0,
        lt=MAX_FRAMES,
        description="Frames that each block mixes first: odd, or 0 for none.",
    )
    text_width: int = Field(256, ge=1, le=8192, description="Channels of a token.")
    text_ff_width: int = Field(2048, ge=1, le=32768, description="Those of a feed-forward layer.")
    text_layers: int = Field(4, ge=1, le=64, description="Trained layers after the text encoder.")
    text_heads: int = Field(4, ge=1, le=128, description="Their attention heads.")
    dropout: Share = Field(0, description="Inside the denoiser.")

    prediction: Literal["motion", "noise"] = Field(
        "motion", description="What the denoiser answers: the clean motion, or the noise on it."
    )
    diffusion_steps: int = Field(1000, gt=20, le=10_000, description="Levels of noise.")
    caption_dropout: Share = Field(
        0, description="The share of training captions that are left out, which allows guidance."
    )

    prompts: list[Prompt] = Field(
        [], max_length=1000, description="What predict generates, and what previews show."
    )
    sampler: Literal["ddim", "ddpm"] = Field(
        "ddim", description="ddpm goes through every level of noise."
    )
    sampling_steps: int = Field(50, ge=1, le=10_000, description="ddim: the levels it visits.")
    eta: float = Field(0, ge=0, le=1, description="ddim: how much fresh noise each step adds.")
    guidance: float | None = Field(
        None,
        ge=1,
        le=20,
        description=f"Classifier-free; 1 is none. Default {GUIDANCE} with caption_dropout.",
    )

    evaluator: Annotated[
        Line | None, Reference("motion_evaluator", kinds=("train", "evaluate"))
    ] = Field(None, description="The motion_evaluator job or model that scores generated motion.")
    replications: int = Field(20, ge=1, le=100, description="Times that scoring is repeated.")
    multimodality_captions: int = Field(
        100, ge=0, le=10_000, description="Captions that MultiModality repeats; 0 leaves it out."
    )

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        for width, heads in ("width", "heads"), ("text_width", "text_heads"):
            if getattr(self, width) % getattr(self, heads):
                raise ValueError(f"{width} must be a multiple of {heads} ({getattr(self, heads)})")
        if self.convolution and self.convolution % 2 == 0:
            raise ValueError("convolution must be an odd number of frames, or 0")
        if self.guidance_scale != 1 and not self.caption_dropout:
            raise ValueError("guidance needs a model that is trained with caption_dropout above 0")
        return self

    @property
    def guidance_scale(self) -> float:
        return self.guidance or (GUIDANCE if self.caption_dropout else 1)
