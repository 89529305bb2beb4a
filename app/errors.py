"""Errors with a stable code, which become HTTP in one place."""

from collections.abc import Sequence
from itertools import islice

from pydantic_core import ErrorDetails

ERRORS_SHOWN = 50


class Problem(Exception):
    def __init__(
        self, status: int, code: str, detail: str, errors: Sequence[dict[str, str]] = ()
    ) -> None:
        super().__init__(detail)
        self.status, self.code, self.errors = status, code, list(errors)


class NotFound(Problem):
    def __init__(self, detail: str) -> None:
        super().__init__(404, "not_found", detail)


class Forbidden(Problem):
    def __init__(self, detail: str) -> None:
        super().__init__(403, "forbidden", detail)


class Conflict(Problem):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(409, code, detail)


class TooLarge(Problem):
    def __init__(self, detail: str) -> None:
        super().__init__(413, "too_large", detail)


class Invalid(Problem):
    """A bad request, as messages by the path of the field that each is about."""

    def __init__(self, messages: dict[str, str]) -> None:
        shown = list(islice(messages.items(), ERRORS_SHOWN))
        detail = "; ".join(f"{path}: {message}" for path, message in shown)
        errors = [{"path": path, "message": message} for path, message in shown]
        super().__init__(422, "invalid", detail, errors)

    @classmethod
    def of(cls, errors: Sequence[ErrorDetails], *under: str) -> "Invalid":
        return cls({".".join(map(str, (*under, *e["loc"]))) or "body": e["msg"] for e in errors})


class StartupError(Exception):
    """Why a server or a worker cannot start, in one line."""


def first_line(error: BaseException) -> str:
    """Of a database's error, the driver's own words without the statement."""
    return str(getattr(error, "orig", error)).partition("\n")[0]
