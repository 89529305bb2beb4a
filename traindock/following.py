"""Streams that carry on where they were cut."""

import json
from collections.abc import Iterator
from typing import Any

from traindock.connection import Connection
from traindock.errors import Unreachable

#: The server pings an idle event stream this often.
PING_SECONDS = 15


def follow(connection: Connection, path: str, after: int | None, **params: Any) -> Iterator[Any]:
    """Each event once, up to and with `end`."""
    outage = connection.outage()
    while True:
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        with (
            outage,
            connection.open(
                "GET", path, params=params, headers=headers, wait_seconds=PING_SECONDS
            ) as response,
        ):
            outage.end()
            for fields in _messages(response.iter_bytes()):
                after = int(fields["id"]) if "id" in fields else after
                event = {"type": fields["event"], "id": after} | json.loads(fields["data"])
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
