"""The trainers that a job can name: the built-in ones, and where to find the operator's."""

from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path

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


def plugin_sources(files: Iterable[str | Path]) -> list[str]:
    """Each is an absolute path, or an installed `module` or `module:Class`."""
    paths = [str(Path(file).expanduser().absolute()) for file in files]
    installed = sorted(each.value for each in entry_points(group="traindock.trainers"))
    return list(dict.fromkeys(paths + installed))
