"""Exit statuses, and errors as one line."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from traindock.cli.terminal import say
from traindock.errors import ApiError, TraindockError, Unreachable

FAILED, REFUSED, CANCELLED, UNREACHABLE = 1, 2, 3, 4


def status_of(job_status: str) -> int:
    return {"failed": FAILED, "cancelled": CANCELLED, "deleted": CANCELLED}.get(job_status, 0)


@contextmanager
def reported_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # As under `| head`; typer ends quietly.
        raise
    except (TraindockError, OSError) as error:
        lines = [str(error)]
        if isinstance(error, ApiError) and error.errors:
            lines = [f"{each['path']}: {each['message']}" for each in error.errors]
        elif isinstance(error, OSError) and error.filename:
            lines = [f"{error.filename2 or error.filename}: {error.strerror}"]
        for line in lines:
            say(f"traindock: {line}")
        raise typer.Exit(UNREACHABLE if isinstance(error, Unreachable) else REFUSED) from None
