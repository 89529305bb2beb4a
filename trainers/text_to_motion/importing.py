"""A MotionDiffuse run's files as our weights."""

from pathlib import Path

from torch import Tensor

from trainers.engine.checkpoints import Weights
from trainers.engine.pretrained import read_tensors
from trainers.errors import JobError
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.features import Scaling
from trainers.text_to_motion.presets import PUBLISHED_MODEL
from trainers.text_to_motion.published import Run, find_run
from trainers.text_to_motion.skeletons import HUMANML3D, KIT
from trainers.text_to_motion.text import clip

DATASETS = {"t2m": HUMANML3D, "kit": KIT}


def read_checkpoint(run: Run) -> dict[str, Tensor]:
    """The denoiser's tensors and CLIP's."""
    tensors: dict[str, Tensor] = read_tensors(run.checkpoint)["encoder"]
    if f"{clip.PREFIX}ln_final.weight" not in tensors:
        raise JobError("bad_weights", f"{run.checkpoint.name} lacks CLIP's text tower")
    return tensors


def import_run(config: TextToMotionConfig, path: Path) -> Weights:
    run = find_run(path)
    if run is None:
        raise JobError("bad_weights", f"{path.name} is neither our checkpoint nor MotionDiffuse's")
    # The run's std has its feat_bias in it already.
    scaling, dataset = Scaling.read(run.mean, run.std), run.options.get("dataset_name", "")
    if DATASETS.get(dataset, scaling.skeleton) != scaling.skeleton:
        raise JobError(
            "bad_weights", f"opt.txt says {dataset}, but meta/ is for {scaling.skeleton.name}"
        )
    tensors = read_checkpoint(run)
    facts = scaling.as_facts() | {
        "feat_bias": PUBLISHED_MODEL["feat_bias"],
        "fps": config.fps or scaling.skeleton.fps,
        "encoder": {"width": len(tensors[f"{clip.PREFIX}ln_final.weight"])},
    }
    ours = {f"denoiser.{k}": v for k, v in tensors.items() if not k.startswith(clip.PREFIX)}
    return Weights(ours, {"facts": facts})
