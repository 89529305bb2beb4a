"""The programs that we compare with. Each runs once, on loopback, with its telemetry off."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from benchmarks.machine import kill_with_children
from benchmarks.server.figures import milliseconds, pss_mib
from benchmarks.server.ours import client
from benchmarks.server.series import POINTS, SPIKE, batches
from tests.support.services import eventually, free_port

FRESH_STEP = """
import torch
net = torch.nn.Linear(8, 8)
optimizer = torch.optim.Adam(net.parameters())
net(torch.ones(8)).sum().backward()
optimizer.step()
print(flush=True)
"""
MLFLOW_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # Its job runners would multiply its memory, and have no part in tracking.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
#: Three of TensorBoard's default reload intervals.
BOARD_SECONDS = 15


@dataclass(frozen=True)
class Points:
    stored_a_second: float
    read_ms: float
    keeps_spike: bool


@contextmanager
def _running(
    *command: str | Path, **settings: str
) -> Iterator[tuple[httpx.Client, psutil.Process, Path]]:
    """A server, in an empty folder."""
    port = str(free_port())
    with (
        tempfile.TemporaryDirectory() as folder,
        client(f"http://127.0.0.1:{port}") as api,
        psutil.Popen(
            [*command, "--host", "127.0.0.1", "--port", port],
            env=os.environ | settings,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process,
    ):

        def answers() -> bool:
            assert process.poll() is None, f"{command} has exited"
            with suppress(httpx.ConnectError):
                return bool(api.get("/"))
            return False

        try:
            eventually(answers, 120)
            yield api, process, Path(folder)
        finally:
            kill_with_children(process.pid)


class Peers:
    def __init__(self, mlflow: Path | None) -> None:
        self._mlflow = mlflow and mlflow.absolute() / "bin/mlflow"
        installed = mlflow.glob("lib/*/site-packages/mlflow-*.dist-info") if mlflow else ()
        self.mlflow_name = next(
            (f"MLflow {each.stem.split('-')[1]}" for each in installed), "MLflow"
        )

    @contextmanager
    def _tracking(self) -> Iterator[tuple[httpx.Client, psutil.Process]]:
        assert self._mlflow
        options = "--backend-store-uri", "sqlite:///mlflow.db", "--workers", "1"
        with _running(self._mlflow, "server", *options, **MLFLOW_SETTINGS) as (api, process, _):
            yield api, process

    @cached_property
    def mlflow_idle_mib(self) -> float | None:
        if not self._mlflow:
            return None
        with self._tracking() as (api, process):
            api.post("/api/2.0/mlflow/runs/create", json={"experiment_id": "0"})
            return pss_mib(process, *process.children(recursive=True))

    @cached_property
    def mlflow_points(self) -> Points | None:
        if not self._mlflow:
            return None
        with self._tracking() as (api, _):
            created = api.post("/api/2.0/mlflow/runs/create", json={"experiment_id": "0"})
            run, began = created.json()["run"]["info"]["run_id"], time.perf_counter()
            for batch in batches():
                points = [{"key": "loss", "step": s, "value": v, "timestamp": s} for s, v in batch]
                api.post("/api/2.0/mlflow/runs/log-batch", json={"run_id": run, "metrics": points})
            rate = POINTS / (time.perf_counter() - began)

            def read() -> list[float]:
                wanted = {"run_ids": run, "metric_key": "loss", "max_results": "1000"}
                found = api.get(
                    "/ajax-api/2.0/mlflow/metrics/get-history-bulk-interval", params=wanted
                )
                return [point["value"] for point in found.json()["metrics"]]

            return Points(rate, milliseconds(read, 3), SPIKE in read())

    @cached_property
    def tensorboard_delay_ms(self) -> float:
        """Each value is flushed at once, and the client asks without a pause worth naming."""
        from tensorboard.summary import Writer

        command = sys.executable, "-m", "tensorboard.main", "--logdir", "."
        with _running(*command) as (api, _, folder):
            writer, logged, seen = Writer(str(folder)), [], []
            deadline = time.monotonic() + BOARD_SECONDS
            while time.monotonic() < deadline:
                writer.add_scalar("loss", 1.0, len(logged))
                writer.flush()
                logged.append(time.monotonic())
                time.sleep(0.05)
                with suppress(httpx.HTTPStatusError):
                    points = api.get("/data/plugin/scalars/scalars?run=.&tag=loss").json()
                    seen += [time.monotonic()] * (len(points) - len(seen))
            writer.close()
        return statistics.median(b - a for a, b in zip(logged, seen, strict=False)) * 1000

    @cached_property
    def fresh_process_ms(self) -> float:
        def first_step() -> float:
            with subprocess.Popen(
                [sys.executable, "-c", FRESH_STEP], stdout=subprocess.PIPE
            ) as run:
                assert run.stdout
                return milliseconds(run.stdout.readline)

        return statistics.median(first_step() for _ in range(3))
