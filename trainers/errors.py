"""What ends a job early; mostly failures that a user can act on."""

import errno
import os


class JobError(Exception):
    """Ends a job with a stable code and a plain message. Trying again would not help."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Interrupted(BaseException):
    """A stop was requested. Not an Exception, so that a trainer's handlers let it pass."""


class RankLost(Exception):
    """Another process of the job is gone. A new attempt may well succeed."""


class DataError(JobError):
    """The data cannot be used. `field` names the part of the request that would fix it."""

    def __init__(self, message: str, field: str = "dataset") -> None:
        super().__init__("bad_data", message)
        self.field = field


class BrokenPlugin(JobError):
    """A job that meets this is retried: its worker soon notices too, and then it waits."""

    def __init__(self, message: str) -> None:
        super().__init__("broken_plugin", message)


class Diverged(JobError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            "diverged",
            f"{what} is not finite at step {step}; "
            "submit it again with a lower optimizer.lr, a longer schedule.warmup or optimizer.clip",
        )


class DiskFull(JobError):
    def __init__(self) -> None:
        super().__init__("disk_full", "the disk is full; free some space and resume the job")


def is_disk_full(error: BaseException) -> bool:
    """By its text, because safetensors and SQLite raise types of their own without an errno."""
    signs = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full"
    return any(sign in str(error) for sign in signs)
