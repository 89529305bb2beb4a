"""`traindock.load`. It loads torch."""

from trainers.engine.loading import load

__all__ = ["load"]
