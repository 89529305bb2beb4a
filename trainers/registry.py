"""The trainers that a job can name."""

from trainers.descriptor import Descriptor
from trainers.reid.descriptor import REID
from trainers.text_recognition.descriptor import TEXT_RECOGNITION
from trainers.text_to_motion.descriptor import MOTION_EVALUATOR, TEXT_TO_MOTION
from trainers.video_inpainting.descriptor import FLOW_COMPLETION, VIDEO_INPAINTING

TRAINERS: dict[str, Descriptor] = {
    each.name: each
    for each in [
        TEXT_RECOGNITION,
        REID,
        TEXT_TO_MOTION,
        MOTION_EVALUATOR,
        FLOW_COMPLETION,
        VIDEO_INPAINTING,
    ]
}
