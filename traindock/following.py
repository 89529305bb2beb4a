"""Streams that carry on where they were cut."""

import json
from collections.abc import Iterator
from typing import Any

from traindock.connection import Connection, route
from traindock.errors import Unreachable
from traindock.types import FINAL, Event

#: The server pings an idle event stream this often.
PING_SECONDS = 15
#: A log has no pings, so a dead connection shows only by a long silence.
QUIET_LOG_SECONDS = 900


def follow_events(connection: Connection, job_id: str, after: int) -> Iterator[Event]:
    outage, path = connection.outage(), route("jobs", job_id, "events")
    while True:
        headers = {"Last-Event-ID": str(after)}
        with (
            outage,
            connection.open("GET", path, headers=headers, wait_seconds=PING_SECONDS) as response,
        ):
            outage.end()
            for fields in _messages(response.iter_bytes()):
                after = int(fields.get("id", after))
                event: Any = {"type": fields["event"], "id": after} | json.loads(fields["data"])
                yield event
                if event["type"] == "end":
                    return
            raise Unreachable(f"the server at {connection.url} closed the stream")


def _messages(chunks: Iterator[bytes]) -> Iterator[dict[str, str]]:
    """Split as bytes: as text, a label's U+2028 would end a line too."""
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n\n")
        for message in whole:
            fields = dict(line.partition(": ")[::2] for line in message.decode().split("\n"))
            if "data" in fields:
                yield fields


def follow_log(connection: Connection, job_id: str, start: int) -> Iterator[str]:
    """From the character `start` on."""
    outage, path = connection.outage(), route("jobs", job_id, "logs")
    while True:
        with outage:
            # A stream closes alike when the job ends and when the server stops. So the log is
            # whole only after a reading that began once the job had ended.
            ended = connection.call("GET", route("jobs", job_id))["status"] in FINAL
            with connection.open(
                "GET", path, params={"follow": not ended}, wait_seconds=QUIET_LOG_SECONDS
            ) as response:
                outage.end()
                at = 0
                for text in response.iter_text():
                    if (at := at + len(text)) > start:
                        yield text[start - at :]
                        start = at
            if ended:
                return
