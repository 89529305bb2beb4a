"""From the server's start to a job's values on a client's screen."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from benchmarks.server.figures import compare, pss_mib, show, verdict
from benchmarks.server.ours import JOB, PARKED, Ours
from benchmarks.server.peers import Peers

#: Measured once, on two cores. Ray is not run here: it calls cloud metadata addresses at start.
RAY_START_MS = 3900
SUBMISSIONS, CLIENTS = 600, 4


def time_start(ours: Ours, _peers: Peers) -> None:
    start_ms, peer = ours.start_seconds * 1000, "Ray Jobs 2.61, not from this run"
    compare("first start until ready", start_ms, "ms", peer, RAY_START_MS, 2)


def weigh_idle_server(ours: Ours, peers: Peers) -> None:
    own, children = pss_mib(ours.process), pss_mib(*ours.process.children(recursive=True))
    compare("idle memory (PSS)", own, "MiB", peers.mlflow_name, peers.mlflow_idle_mib, 3)
    show("  beside it, the worker's forkserver with torch", children, "MiB")


def _run(api: httpx.Client, steps: int) -> tuple[float, list[tuple[float, float]]]:
    """When a job was submitted, and when each of its losses was logged and was seen."""
    began = time.time()
    job_id = api.post("/jobs", json=JOB | {"config": {"steps": steps}}).json()["id"]
    with api.stream("GET", f"/jobs/{job_id}/events") as stream:
        lines = (line for line in stream.iter_lines() if '"train/loss"' in line)
        return began, [(json.loads(line[6:])["time"], time.time()) for line in lines]


def time_first_step(ours: Ours, peers: Peers) -> None:
    runs = [_run(ours.api, 1) for _ in range(5)]
    own_ms = statistics.median(losses[0][0] - began for began, losses in runs) * 1000
    compare("submission to first step", own_ms, "ms", "a fresh process", peers.fresh_process_ms, 5)


def time_logged_values(ours: Ours, peers: Peers) -> None:
    own_ms = statistics.median(seen - logged for logged, seen in _run(ours.api, 500)[1]) * 1000
    what = "a logged value until a client sees it"
    compare(what, own_ms, "ms", "TensorBoard", peers.tensorboard_delay_ms, 10)


def _submissions_a_second(api: httpx.Client, request: dict[str, Any], count: int) -> float:
    def submit(number: int) -> None:
        config = {"seed": number, "optimizer": {"lr": 1 / (1000 + number)}}
        api.post("/jobs", json=request | {"config": config})

    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(submit, range(count)))
    return count / (time.perf_counter() - began)


def time_submissions(ours: Ours, _peers: Peers) -> None:
    with ours.member() as member:
        for who, api in ("the admin's", ours.api), ("a member's", member):
            rate = _submissions_a_second(api, PARKED, SUBMISSIONS)
            show(f"submissions with {who} token", rate, "a second", verdict("200", rate >= 200))
    folder = str(next(ours.home.glob("files/datasets/*/gt_train.txt")).parent)
    rate = _submissions_a_second(ours.api, PARKED | {"dataset": folder}, SUBMISSIONS // 3)
    show("  that name a folder, which is checked each time", rate, "a second")
