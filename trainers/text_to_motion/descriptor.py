"""Both trainers as the server sees them."""

from pathlib import Path

from trainers.config import Kind
from trainers.descriptor import Descriptor
from trainers.errors import DataError
from trainers.text_to_motion import presets, published
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.evaluator import presets as evaluator_presets
from trainers.text_to_motion.evaluator import published as published_evaluator
from trainers.text_to_motion.evaluator.config import NO_PREDICTIONS, MotionEvaluatorConfig
from trainers.text_to_motion.layout import LAYOUTS, check_clips

WRITE_SAMPLE, SAMPLE_SIZE = "trainers.text_to_motion.sample:write_sample", 320


def _check_for_diffusion(kind: Kind, config: TextToMotionConfig, dataset: Path | None) -> None:
    if kind != "predict":
        check_clips(kind, dataset)
    elif not config.prompts:
        example = '[{"text": "a person walks forward", "length": 120}]'
        raise DataError(f"say what to generate, such as {example}", "config.prompts")


def _check_for_evaluator(kind: Kind, config: MotionEvaluatorConfig, dataset: Path | None) -> None:
    if kind == "predict":
        raise DataError(NO_PREDICTIONS, "kind")
    check_clips(kind, dataset)


TEXT_TO_MOTION = Descriptor(
    name="text_to_motion",
    summary="Generates a figure's motion from a caption.",
    config=TextToMotionConfig,
    presets=presets.PRESETS,
    best={"loss": "min"},
    trainer="trainers.text_to_motion.trainer:TextToMotion",
    layouts=(*LAYOUTS, "For predict: no dataset, but config.prompts."),
    check_dataset=_check_for_diffusion,
    write_sample=WRITE_SAMPLE,
    sample_size=SAMPLE_SIZE,
    predicts_from="prompt",
    recognise=published.recognise,
    predictor="trainers.text_to_motion.predictor:MotionPredictor",
)
MOTION_EVALUATOR = Descriptor(
    name="motion_evaluator",
    summary="Matches motions with captions, to score text_to_motion.",
    config=MotionEvaluatorConfig,
    presets=evaluator_presets.PRESETS,
    best={"loss": "min"},
    trainer="trainers.text_to_motion.evaluator.trainer:MotionEvaluator",
    layouts=LAYOUTS,
    check_dataset=_check_for_evaluator,
    write_sample=WRITE_SAMPLE,
    sample_size=SAMPLE_SIZE,
    headline="loss",
    recognise=published_evaluator.recognise,
)
