"""The GPUs and CPU slots of this machine and how full they are, found without starting CUDA."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pynvml

from app.errors import StartupError
from app.services.placement import DeviceType
from app.settings import GB
from app.tables import Json
from workers.cgroups import control_groups

log = logging.getLogger(__name__)

CORES_PER_SLOT = 8
#: Of a GPU's memory, beyond our jobs' shares. A desktop takes less.
FOREIGN_SHARE = 0.2

#: Each one's UUID by its index in nvidia-smi; a MIG instance's is such as 0.1.
Gpus = dict[str, str]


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
        state |= {"model": "GPU", "mig": self.uuid.startswith("MIG-")}
        with suppress(pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission):
            handle = pynvml.nvmlDeviceGetHandleByUUID(self.uuid)
            state["model"] = pynvml.nvmlDeviceGetName(handle)
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            state["memory_gb"], state["memory_used_gb"] = memory.total / GB, memory.used / GB
            state["foreign"] = memory.used / memory.total > booked + FOREIGN_SHARE
            with suppress(pynvml.NVMLError):  # A MIG instance does not tell, yet it works.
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
    found = _choose_gpus(_find_gpus(), gpus)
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
    for version, folder in control_groups(root):
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if version == 1 else ["cpu.max"]
        with suppress(OSError, ValueError):  # No such controller, or "max".
            quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
            limits += [max(1, quota // period)] if quota > 0 else []
    return min(limits)


def _choose_gpus(named: dict[str, Gpus], gpus: str | None) -> Gpus:
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES") if gpus is None else gpus
    found: Gpus = {}
    for name in named if wanted is None else wanted.replace(",", " ").split():
        fitting = [key for key in named if key == name or ("-" in name and key.startswith(name))]
        if len(fitting) != 1 and gpus:
            raise StartupError(
                f"--gpus: this machine has no GPU {name}; `nvidia-smi -L` lists those that it has"
            )
        if len(fitting) != 1:  # CUDA too reads no further than the first that it does not know.
            break
        found |= named[fitting[0]]
    return dict(sorted(found.items(), key=lambda gpu: float(gpu[0])))


def _find_gpus() -> dict[str, Gpus]:
    """What each name that CUDA_VISIBLE_DEVICES may hold stands for."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:  # As after a driver's upgrade.
            log.warning("no GPU is used, since NVIDIA's driver does not answer: %s", error)
        return {}
    named: dict[str, Gpus] = {}
    index = 0
    for counted in range(pynvml.nvmlDeviceGetCount()):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(counted)
            parts = _parts_of(handle, index)
            named |= {uuid: {at: uuid} for at, uuid in parts.items()}
            named[str(index)] = named[pynvml.nvmlDeviceGetUUID(handle)] = parts
        except pynvml.NVMLError_NoPermission:
            continue  # Kept from us, as under Slurm. CUDA does not count it.
        except pynvml.NVMLError as error:
            log.warning("GPU %d is not used: %s", index, error)
            named[str(index)] = {}
        index += 1
    return named


def _parts_of(gpu: object, index: int) -> Gpus:
    """A GPU that MIG has split can be used only by its instances."""
    try:
        is_split, _pending = pynvml.nvmlDeviceGetMigMode(gpu)
    except pynvml.NVMLError:
        is_split = False
    if not is_split:
        return {str(index): pynvml.nvmlDeviceGetUUID(gpu)}
    parts = {}
    for part in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        with suppress(pynvml.NVMLError_NotFound, pynvml.NVMLError_NoPermission):
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, part)
            parts[f"{index}.{part}"] = pynvml.nvmlDeviceGetUUID(handle)
    return parts
