"""The GPUs and CPU slots of this machine and how full they are, found without starting CUDA."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pynvml

from app.services.placement import DeviceType
from app.settings import GB
from app.tables import Json

CORES_PER_SLOT = 8
#: Of a GPU's memory, beyond our jobs' shares. A desktop takes less.
FOREIGN_SHARE = 0.2


@dataclass(frozen=True)
class Device:
    type: DeviceType
    name: str
    threads: int
    #: A GPU's, as CUDA_VISIBLE_DEVICES takes it.
    uuid: str = ""

    def read(self, booked: float) -> Json:
        """Its state, given the share that our jobs hold.

        By memory and not by process, since a container does not see the ids that NVML gives.
        """
        state: Json = {"name": self.name, "type": self.type, "foreign": False}
        if self.type != "cuda":
            return state | {"model": f"{self.threads} core{'s' * (self.threads > 1)}"}
        state["model"] = "GPU"
        with suppress(pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission):
            handle = pynvml.nvmlDeviceGetHandleByUUID(self.uuid)
            state["model"] = pynvml.nvmlDeviceGetName(handle)
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            state["memory_gb"], state["memory_used_gb"] = memory.total / GB, memory.used / GB
            state["foreign"] = memory.used / memory.total > booked + FOREIGN_SHARE
            state["percent"] = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
        return state


def read_devices(booked: dict[Device, float]) -> list[Json]:
    """A GPU that has fallen off the bus is left out, and gets no job."""
    states = []
    for device, share in booked.items():
        with suppress(pynvml.NVMLError):
            states.append(device.read(share))
    return states


def read_load() -> Json:
    memory = psutil.virtual_memory()
    return {
        "cpu_percent": psutil.cpu_percent(),
        "memory_gb": memory.total / GB,
        "memory_used_gb": (memory.total - memory.available) / GB,
    }


def find_devices(cpu_slots: int | None, gpus: str | None = None) -> list[Device]:
    """`gpus` lists indices or UUIDs as CUDA_VISIBLE_DEVICES does, which is its default."""
    cores = usable_cores()
    found = _find_gpus(os.environ.get("CUDA_VISIBLE_DEVICES") if gpus is None else gpus)
    slots = max(1, cores // CORES_PER_SLOT) if cpu_slots is None else cpu_slots
    for_gpu = max(1, min(CORES_PER_SLOT, cores // max(1, len(found))))
    return [
        *(Device("cuda", f"cuda:{index}", for_gpu, uuid) for index, uuid in found.items()),
        *(Device("cpu", f"cpu:{slot}", max(1, cores // slots)) for slot in range(slots)),
    ]


def spare_slot() -> Device:
    return Device("spare", "cpu:spare", min(usable_cores(), CORES_PER_SLOT // 2))


def usable_cores(root: Path = Path("/")) -> int:
    """Within the affinity mask, and the quota of a container or a systemd unit."""
    limits = [
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ]
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, path = line.split(":", 2)
        # Version 2 names no controllers, and has quota and period in one file.
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for group in Path(path), *Path(path).parents:
            folder = root / "sys/fs/cgroup" / controllers / group.relative_to("/")
            with suppress(OSError, ValueError):  # No such controller, or "max".
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                limits += [max(1, quota // period)] if quota > 0 else []
    return min(limits)


def _find_gpus(wanted: str | None) -> dict[int, str]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return {}
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    present = dict(enumerate(map(pynvml.nvmlDeviceGetUUID, handles)))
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
