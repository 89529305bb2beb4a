"""Storing a million points, and reading them as a thousand."""

import time

from benchmarks.server.figures import compare, milliseconds
from benchmarks.server.ours import Ours
from benchmarks.server.peers import Peers
from benchmarks.server.series import BATCH, POINTS, SPIKE, batches
from trainers.protocol import Metrics


def _rate_of_ten_series(ours: Ours) -> float:
    """As a job logs them: the values of a step share its event."""
    job_id, began, steps = ours.park(), time.perf_counter(), POINTS // 50
    values = {f"train/{number}": number / 7 for number in range(10)}
    for start in range(0, steps, BATCH // 10):
        ours.report(job_id, [Metrics(start + n, began, values) for n in range(BATCH // 10)])
    return steps * 10 / (time.perf_counter() - began)


def time_points(ours: Ours, peers: Peers) -> None:
    job_id, began = ours.park(), time.perf_counter()
    for batch in batches():
        ours.report(job_id, [Metrics(step, began, {"loss": value}) for step, value in batch])
    rate, rate_of_ten = POINTS / (time.perf_counter() - began), _rate_of_ten_series(ours)

    def read() -> list[float]:
        return list(ours.api.get(f"/jobs/{job_id}/metrics").json()["series"]["loss"]["values"])

    read_ms, theirs, name = milliseconds(read, 9), peers.mlflow_points, peers.mlflow_name
    for what, each in ("points stored, one a step", rate), ("  ten a step", rate_of_ten):
        compare(what, each, "a second", name, theirs and theirs.stored_a_second, 5)
    compare("a million points read as 1,000", read_ms, "ms", name, theirs and theirs.read_ms, 40)
    print(
        f"    its one spike is kept: {SPIKE in read()}; by {name}: {theirs and theirs.keeps_spike}"
    )
