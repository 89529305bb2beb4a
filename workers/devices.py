"""The GPUs and CPU slots of this machine, found without starting CUDA."""

import os
from dataclasses import dataclass

import pynvml

from app.services.fleet import DeviceType

CORES_PER_SLOT = 8


@dataclass(frozen=True)
class Device:
    type: DeviceType
    name: str
    threads: int
    #: What CUDA_VISIBLE_DEVICES is for a job on it.
    visible: str = ""


def find_devices(cpu_slots: int | None, gpus: str | None = None) -> list[Device]:
    """`gpus` lists indices or UUIDs as CUDA_VISIBLE_DEVICES does, which is its default."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    found = _find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES") if gpus is None else gpus)
    slots = max(1, cores // CORES_PER_SLOT) if cpu_slots is None else cpu_slots
    for_gpu = max(1, min(CORES_PER_SLOT, cores // max(1, len(found))))
    return [
        *(Device("cuda", f"cuda:{index}", for_gpu, uuid) for index, uuid in found.items()),
        *(Device("cpu", f"cpu:{slot}", max(1, cores // slots)) for slot in range(slots)),
    ]


def _find_gpus(wanted: str | None) -> dict[int, str]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return {}
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        present = dict(enumerate(map(pynvml.nvmlDeviceGetUUID, handles)))
    finally:
        pynvml.nvmlShutdown()
    if wanted is None:
        return present
    names = wanted.replace(",", " ").split()
    return {
        index: uuid
        for index, uuid in present.items()
        if any(
            name == str(index) or (name.startswith("GPU-") and uuid.startswith(name))
            for name in names
        )
    }
