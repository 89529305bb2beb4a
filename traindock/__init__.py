"""A self-hosted training job server: POST a job, stream its metrics, get a model."""

from importlib import import_module
from typing import TYPE_CHECKING

from traindock.errors import ApiError as ApiError
from traindock.errors import JobFailed as JobFailed
from traindock.errors import SweepFailed as SweepFailed
from traindock.errors import TraindockError as TraindockError
from traindock.errors import Unreachable as Unreachable
from traindock.installation import require as _require

if TYPE_CHECKING:
    from traindock.authoring import *  # noqa: F403
    from traindock.client import Client as Client
    from traindock.loading import load as load
else:
    #: Not the names for a trainer's author, which would make `import *` load torch.
    __all__ = ["ApiError", "Client", "JobFailed", "SweepFailed", "TraindockError", "Unreachable"]

    def __getattr__(name: str) -> object:
        """On first use, since `--help` and every job process import this package too."""
        for module, names in _LAZY.items():
            if name in names.split():
                if module != "client":
                    _require("trainers")
                return getattr(import_module(f"traindock.{module}"), name)
        raise AttributeError(f"module 'traindock' has no attribute {name!r}")


_LAZY = {
    "client": "Client",
    "loading": "load",
    "authoring": """
        Batch Clip Context DataError DatasetTrainer Draws Export Facts Field Group JobError Keys
        Optim OptimizerConfig Prepared Reference Scores Split StrictModel Trainer TrainerConfig
        Unreadable Update Weights fingerprint gather hold_out moved open_image read_tensors
        shuffled total
    """,
}
