"""The job's TensorBoard event file."""

import struct
import time
from collections.abc import Mapping
from typing import Any, BinaryIO

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard.summary import text


class Board:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._write(file_version="brain.Event:2")

    def start(self, first_step: int) -> None:
        """Readers drop what earlier attempts wrote from this step on."""
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        entries = [Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
        self._write(step=step, summary=Summary(value=entries))

    def image(self, step: int, name: str, encoded: bytes, width: int, height: int) -> None:
        image = Summary.Image(width=width, height=height, encoded_image_string=encoded)
        self._write(step=step, summary=Summary(value=[Summary.Value(tag=name, image=image)]))

    def text(self, step: int, name: str, content: str) -> None:
        # Indented, because TensorBoard reads text as Markdown.
        verbatim = "".join(f"    {line}\n" for line in content.splitlines())
        self._write(step=step, summary=text(name, verbatim))

    def _write(self, **fields: Any) -> None:
        """Not with TensorBoard's writer, whose checksum takes a fifth of a second a megabyte."""
        event = Event(wall_time=time.time(), **fields).SerializeToString()
        self._file.write(_checked(struct.pack("<Q", len(event))) + _checked(event))


def _checked(data: bytes) -> bytes:
    """Followed by its masked CRC-32C, as each part of a TFRecord is."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
