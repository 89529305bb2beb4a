"""Flow completion and video inpainting as the server sees them."""

from dataclasses import replace

from trainers.descriptor import Descriptor
from trainers.video_inpainting.config import FlowCompletionConfig, VideoInpaintingConfig
from trainers.video_inpainting.layout import LAYOUTS, check_dataset
from trainers.video_inpainting.presets import FLOW_PRESETS, INPAINTING_PRESETS
from trainers.video_inpainting.published import recognise_flow_completion, recognise_inpainting

VIDEO_INPAINTING = Descriptor(
    name="video_inpainting",
    summary="Removes objects from a video, and fills its holes.",
    config=VideoInpaintingConfig,
    presets=INPAINTING_PRESETS,
    best={"hole_psnr": "max"},
    trainer="trainers.video_inpainting.trainer:VideoInpainting",
    layouts=LAYOUTS,
    check_dataset=check_dataset,
    write_sample="trainers.video_inpainting.sample:write_sample",
    sample_size=600,
    predicts_from="files",
    recognise=recognise_inpainting,
    predictor="trainers.video_inpainting.predictor:InpaintingPredictor",
)
FLOW_COMPLETION = replace(
    VIDEO_INPAINTING,
    name="flow_completion",
    summary="Completes optical flow inside holes: the first stage of video_inpainting.",
    config=FlowCompletionConfig,
    presets=FLOW_PRESETS,
    best={"hole_epe": "min"},
    trainer="trainers.video_inpainting.flow_trainer:FlowCompletion",
    predicts_from=None,
    recognise=recognise_flow_completion,
    predictor="trainers.video_inpainting.predictor:FlowPredictor",
)
