"""Finding devices. NVML is stood in for, since it needs a GPU."""

import os
from types import SimpleNamespace

import pynvml
import pytest

from app.errors import StartupError
from workers.devices import find_devices, read_devices, usable_cores

USED_GB = {"GPU-aa": 1, "GPU-bb": 45, "GPU-cc": None}


@pytest.fixture
def nvml(monkeypatch):
    def memory(uuid):
        if USED_GB[uuid] is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return SimpleNamespace(total=80e9, used=USED_GB[uuid] * 1e9)

    for name, function in {
        "Init": lambda: None,
        "DeviceGetCount": list(USED_GB).__len__,
        "DeviceGetHandleByIndex": list(USED_GB).__getitem__,
        "DeviceGetHandleByUUID": str,
        "DeviceGetUUID": str,
        "DeviceGetMigMode": lambda _: (0, 0),
        "DeviceGetName": lambda _: "H100",
        "DeviceGetMemoryInfo": memory,
        "DeviceGetUtilizationRates": lambda _: SimpleNamespace(gpu=70),
    }.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", function)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "found"), [("", []), ("2,0", [0, 2]), ("GPU-b", [1]), ("0,-1,1", [0]), ("GPU-", [])]
)
def test_only_visible_gpus_are_used(nvml, monkeypatch, visible, found):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [device.name for device in find_devices(0)] == [f"cuda:{index}" for index in found]


@pytest.mark.parametrize("unknown", ["5", "-1", "GPU-", "cuda:1"])
def test_a_list_that_names_an_unknown_gpu_is_refused(nvml, unknown):
    with pytest.raises(StartupError, match=f"has no GPU {unknown};"):
        find_devices(0, f"0,{unknown}")


def refusing(code, but=()):
    def call(*arguments):
        if arguments[-1] not in but:
            raise pynvml.NVMLError(code)
        return but[arguments[-1]]

    return call


@pytest.mark.parametrize(
    ("code", "name"),
    [(pynvml.NVML_ERROR_NO_PERMISSION, "cuda:0"), (pynvml.NVML_ERROR_GPU_IS_LOST, "cuda:1")],
)
def test_a_gpu_that_cannot_be_opened_is_passed_over(nvml, monkeypatch, code, name):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", refusing(code, {1: "GPU-bb"}))
    assert [(device.name, device.uuid) for device in find_devices(0)] == [(name, "GPU-bb")]


@pytest.mark.parametrize(
    ("gpus", "found"),
    [(None, ["0", "1.0", "1.2"]), ("1", ["1.0", "1.2"]), ("MIG-y", ["1.2"])],
)
def test_a_split_gpu_is_used_by_its_mig_instances(nvml, monkeypatch, gpus, found):
    for name, function in {
        "MigMode": lambda gpu: (gpu == "GPU-bb", 0),
        "MaxMigDeviceCount": lambda _: 7,
        "MigDeviceHandleByIndex": refusing(pynvml.NVML_ERROR_NOT_FOUND, {0: "MIG-x", 2: "MIG-y"}),
        "UtilizationRates": refusing(pynvml.NVML_ERROR_INVALID_ARGUMENT),
    }.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", function)
    for uuid in "MIG-x", "MIG-y":
        monkeypatch.setitem(USED_GB, uuid, 0)
    states = read_devices(dict.fromkeys(find_devices(0, gpus), 0))
    assert [(each["name"], each["mig"]) for each in states] == [
        (f"cuda:{index}", "." in index) for index in found
    ]


@pytest.mark.parametrize(("booked", "foreign"), [(0, True), (0.25, True), (0.5, False)])
def test_memory_beyond_our_share_is_someone_elses_and_a_lost_gpu_is_left_out(nvml, booked, foreign):
    states = read_devices(dict.fromkeys(find_devices(0), booked))
    assert [(state["memory_used_gb"], state["foreign"]) for state in states] == [
        (1, False),
        (45, foreign),
    ]


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4),
        ("2:cpu,cpuacct:/docker/x", {"cpu,cpuacct/cpu.cfs_quota_us": "50000"}, 1),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 64),
    ],
)
def test_a_containers_quota_bounds_the_cores(tmp_path, monkeypatch, group, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    files = files | {"cpu,cpuacct/cpu.cfs_period_us": "100000", "../../../proc/self/cgroup": group}
    for name, text in files.items():
        file = (tmp_path / "sys/fs/cgroup" / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores
