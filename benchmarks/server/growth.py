"""Each route whose work can grow, at its usual size and at ten times that."""

from collections.abc import Callable, Iterator
from functools import partial

from app.services.logs import add_log
from app.services.status import get_job
from app.tables import Artifact, Checkpoint, Dataset, Model, Table, Token
from benchmarks.server.figures import memory_rise, milliseconds
from benchmarks.server.ours import JOB, Ours
from benchmarks.server.peers import Peers
from tests.support.archives import zipped
from trainers.protocol import Metrics

#: What is asked, and how to ask it once.
Case = tuple[str, Callable[[], object]]


def _rows(job_id: str, count: int) -> Iterator[Table]:
    for number in range(count * 10):
        yield Artifact(job_id=job_id, path=f"previews/{number}.png", key="absent", size=1)
    for step in range(count):
        shared = {"name": f"{job_id}-{step}", "owner": "admin", "created_at": 0}
        stored = {"source": "upload", "key": "absent"}
        yield Dataset(**shared, **stored)
        yield Model(**shared, **stored, path="", size=1, imported=False)
        yield Token(**shared, digest=shared["name"], role="viewer")
        scores = {"periodic": True, "checksums": {}, "best_scores": {}, "created_at": 0}
        yield Checkpoint(
            job_id=job_id, step=step, settled_step=step, key="absent", size=1, **scores
        )


def _cases(ours: Ours, scale: int) -> Iterator[Case]:
    api, long, wide = ours.api, ours.park(), ours.park()
    values = {f"train/{number}": 0.5 for number in range(200 * scale)}
    ours.report(
        long, [Metrics(step, 0, {"train/loss": step % 7}) for step in range(20_000 * scale)]
    )
    ours.report(wide, [Metrics(step, 0, values) for step in range(20)])
    with ours.database.write() as session:
        add_log(session, get_job(session, long), ("x" * 99 + "\n") * 20_000 * scale)
        session.add_all(_rows(long, 100 * scale))
    api.post(f"/jobs/{long}/cancel")

    for what, path in {
        "metrics, 20,000 points as 1,000": f"/jobs/{long}/metrics",
        "metrics, all 20,000 points": f"/jobs/{long}/metrics?max_points=0",
        "metrics, all 20,000 points as CSV": f"/jobs/{long}/metrics?max_points=0&format=csv",
        "metrics, 200 series": f"/jobs/{wide}/metrics",
        "a job with 200 series": f"/jobs/{wide}",
        "20,000 events": f"/jobs/{long}/events",
        "notices among them": f"/jobs/{long}/notices",
        "a log of 20,000 lines": f"/jobs/{long}/logs",
        "its last 1,000 lines": f"/jobs/{long}/logs?tail={1000 * scale}",
        "1,000 artifacts": f"/jobs/{long}/artifacts?limit={1000 * scale}",
        "100 checkpoints": f"/jobs/{long}/checkpoints",
        "100 datasets": "/datasets",
        "100 models": "/models",
        "100 tokens": "/tokens",
    }.items():
        yield what, partial(api.get, path)
    config = {"schedule": {"name": "multi_step", "milestones": list(range(1, 5000 * scale))}}
    yield (
        "a config of 5,000 values",
        partial(api.post, "/jobs?dry_run=1", json=JOB | {"config": config}),
    )
    archive = zipped({f"{number // 100}/{number}.png": b"0" * 999 for number in range(500 * scale)})
    yield "uploading a zip of 500 files", partial(api.put, f"/datasets/{long}", content=archive)
    yield "deleting that dataset", partial(api.delete, f"/datasets/{long}")
    yield "deleting the job", partial(api.delete, f"/jobs/{long}")


def time_growth(ours: Ours, _peers: Peers) -> None:
    found: dict[str, list[tuple[float, float]]] = {}
    for scale in 1, 10:
        for what, request in _cases(ours, scale):
            with memory_rise(ours.process) as rise:
                took = milliseconds(request)
            found.setdefault(what, []).append((took, rise.mib))
    print(f"  {'at this size, and at ten times it':40}{'ms':>16}{'ratio':>7}{'MiB more':>14}")
    for what, ((small, little), (large, much)) in found.items():
        print(f"    {what:38}{small:8.0f}{large:8.0f}{large / small:7.1f}{little:7.0f}{much:7.0f}")
