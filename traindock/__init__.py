"""A self-hosted training job server: POST a job, stream its metrics, get a model."""

from typing import TYPE_CHECKING

from traindock.errors import ApiError, JobFailed, SweepFailed, TraindockError, Unreachable

if TYPE_CHECKING:
    from traindock.client import Client

__all__ = ["ApiError", "Client", "JobFailed", "SweepFailed", "TraindockError", "Unreachable"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """On first use, since `--help` and every job process import this package too."""
        if name != "Client":
            raise AttributeError(f"module 'traindock' has no attribute {name!r}")
        from traindock.client import Client

        return Client
