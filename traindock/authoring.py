"""What a trainer's author imports from `traindock`. It loads torch."""

from pydantic import Field

from trainers.config import OptimizerConfig, Split, TrainerConfig
from trainers.engine.batches import Batch, Draws, Keys, moved, shuffled
from trainers.engine.checkpoints import Weights
from trainers.engine.clips import Clip
from trainers.engine.context import Context
from trainers.engine.datasets import DatasetTrainer
from trainers.engine.export import Export
from trainers.engine.folders import fingerprint
from trainers.engine.optimizers import Group, Optim
from trainers.engine.pretrained import read_tensors
from trainers.engine.ranks import gather, total
from trainers.engine.splits import hold_out
from trainers.engine.trainer import Facts, Prepared, Scores, Trainer, Update
from trainers.engine.unreadable import Unreadable, open_image
from trainers.errors import DataError, JobError
from trainers.references import Reference
from trainers.strict import StrictModel

__all__ = [
    "Batch",
    "Clip",
    "Context",
    "DataError",
    "DatasetTrainer",
    "Draws",
    "Export",
    "Facts",
    "Field",
    "Group",
    "JobError",
    "Keys",
    "Optim",
    "OptimizerConfig",
    "Prepared",
    "Reference",
    "Scores",
    "Split",
    "StrictModel",
    "Trainer",
    "TrainerConfig",
    "Unreadable",
    "Update",
    "Weights",
    "fingerprint",
    "gather",
    "hold_out",
    "moved",
    "open_image",
    "read_tensors",
    "shuffled",
    "total",
]
