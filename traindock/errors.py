"""What the client raises."""

from collections.abc import Sequence

from traindock.types import FieldError, Job, Sweep


class TraindockError(Exception):
    """The root of the client's errors."""


class Unreachable(TraindockError):
    """The server does not answer, or says that its database or storage is away."""


class ApiError(TraindockError):
    """The server refused a request."""

    def __init__(
        self, status: int, code: str, detail: str, errors: Sequence[FieldError] = ()
    ) -> None:
        super().__init__(status, code, detail, errors)
        self.status, self.code, self.detail, self.errors = status, code, detail, list(errors)

    def __str__(self) -> str:
        return self.detail


class JobFailed(TraindockError):
    """A job that was waited for failed, or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"job {self.job['id']} {_cause(self.job)}"


class SweepFailed(TraindockError):
    """A sweep that was waited for failed, or was cancelled."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        self.sweep = sweep

    def __str__(self) -> str:
        return f"sweep {self.sweep['id']} {_cause(self.sweep)}"


def _cause(ended: Job | Sweep) -> str:
    error = ended["error"]
    return f"failed: {error['code']}: {error['message']}" if error else "was cancelled"
