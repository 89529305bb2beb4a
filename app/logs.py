"""The log of a server or a worker: lines of text, or of JSON, with the ids that they are about."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Literal

LogFormat = Literal["text", "json"]

REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)
#: What a record may carry as `extra`.
FIELDS = "job_id", "attempt", "owner", "milliseconds", "cause"


class Formatter(logging.Formatter):
    def __init__(self, kind: LogFormat) -> None:
        super().__init__()
        self._kind = kind

    def format(self, record: logging.LogRecord) -> str:
        given = {name: getattr(record, name, None) for name in FIELDS}
        given["request_id"] = REQUEST_ID.get()
        fields = {name: value for name, value in given.items() if value is not None}
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._kind == "json":
            entry = {"time": time, "level": record.levelname, "message": record.getMessage()}
            return json.dumps(entry | fields | ({"traceback": trace} if trace else {}))
        tail = "".join(f"  {name}={value}" for name, value in fields.items())
        # A name in it can neither begin a line of its own nor steer a terminal.
        line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in record.getMessage() + tail)
        return f"{time} {record.levelname} {line}\n{trace}".rstrip()


def start_logging(kind: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(kind))
    logging.basicConfig(handlers=[handler])
    for name in "app", "workers":
        logging.getLogger(name).setLevel(logging.INFO)
