"""Five gigabytes up and down again, as a model."""

import json
import os
import shutil
import struct
from collections.abc import Iterator

from benchmarks.server.figures import MIB, memory_rise, milliseconds, show, verdict
from benchmarks.server.ours import Ours
from benchmarks.server.peers import Peers

SIZE = 4769 * MIB
FLAT_MIB = 50


def _safetensors() -> Iterator[bytes]:
    header = json.dumps({"w": {"dtype": "U8", "shape": [SIZE], "data_offsets": [0, SIZE]}}).encode()
    yield struct.pack("<Q", len(header)) + header
    yield from [os.urandom(MIB)] * (SIZE // MIB)


def time_transfers(ours: Ours, _peers: Peers) -> None:
    if shutil.disk_usage(ours.home).free < 3 * SIZE:
        print(f"  transfers need 15 GB free in {ours.home.parent}; set TMPDIR")
        return

    def upload() -> None:
        ours.api.put("/models/large", content=_safetensors())

    def download() -> None:
        with ours.api.stream("GET", "/models/large/weights") as response:
            assert sum(map(len, response.iter_raw())) > SIZE

    for transfer in upload, download:
        with memory_rise(ours.process) as rise:
            rate = SIZE / milliseconds(transfer) / 1000
        show(f"5 GB {transfer.__name__}", rate, "MB/s")
        flat = verdict(f"under {FLAT_MIB}", rise.mib < FLAT_MIB)
        show("  the server's memory rises by", rise.mib, "MiB", flat)
    ours.api.delete("/models/large")
