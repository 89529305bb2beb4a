"""A model as ONNX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from traindock.client.base import JobLike, PathLike, id_of
from traindock.client.jobs import Jobs
from traindock.client.outputs import Outputs

EXPORTED = "model.*", "example.py"


class Exports(Jobs, Outputs):
    def export(
        self, weights: JobLike, to: PathLike, *, config: Mapping[str, Any] | None = None
    ) -> list[Path]:
        """Run an export job, and save model.onnx and what explains it in the folder `to`."""
        job = self.submit(kind="export", weights=id_of(weights), config=dict(config or {}))
        return self.download_artifacts(self.wait(job), to, EXPORTED)
