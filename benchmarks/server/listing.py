"""The job list among 100,000 jobs: every order under every filter, first pages and last ones."""

import random
import statistics
from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import Any, get_args

from sqlalchemy import func, insert, select

from app.services.listing import JobFilter, Sort, cursor_after, ordered
from app.services.status import get_job
from app.tables import Job, Listing, Tag
from app.tables.listings import describe
from benchmarks.server.figures import milliseconds, show, verdict
from benchmarks.server.ours import Ours
from benchmarks.server.peers import Peers

JOBS, AT_ONCE, PAGE = 100_000, 10_000, 50
FILTERS: list[dict[str, Any]] = [
    {},
    {"status": ["succeeded", "failed"]},
    {"status": ["paused"]},
    {"kind": ["train"]},
    {"trainer": "reid"},
    {"owner": "owner-7"},
    {"tag": ["common"]},
    {"tag": ["common", "sweep-500"]},
    {"q": "Run-"},
    {"q": "absent"},
    {"status": ["succeeded"], "kind": ["train"], "tag": ["common"], "q": "words"},
]


def _draw(rng: random.Random, number: int) -> dict[str, Any]:
    return {
        "number": number,
        "id": rng.randbytes(6).hex(),
        "name": f"run-{number:06}" if number % 10 else None,
        "owner": f"owner-{number % 20}",
        "kind": rng.choices(["train", "evaluate"], [9, 1])[0],
        "trainer": rng.choice(["text_recognition", "reid"]),
        "status": rng.choices(["succeeded", "failed", "cancelled", "paused"], [800, 99, 99, 2])[0],
        "priority": rng.choices([0, 5], [9, 1])[0],
        "dataset": "words",
    }


def fill(ours: Ours) -> None:
    """Copies of one job's whole row. Submitting them would take minutes."""
    rng, model_id = random.Random(0), ours.park()
    with ours.database.read() as session:
        model = get_job(session, model_id)
    whole = {column.name: getattr(model, column.name) for column in Job.__table__.columns}
    for start in range(model.number + 1, model.number + 1 + JOBS, AT_ONCE):
        jobs, listings, tags = [], [], []
        for number in range(start, start + AT_ONCE):
            own, score = _draw(rng, number), rng.random()
            job = SimpleNamespace(**own, tags=["common", f"sweep-{number // 100}"])
            jobs.append(whole | own | {"result": {"test/accuracy": score, "test/mAP": score}})
            listings.append(describe(job) | {"number": number, "goodness": score})
            tags += [{"job_id": job.id, "tag": tag} for tag in job.tags]
        with ours.database.write() as session:
            for table, rows in (Job, jobs), (Listing, listings), (Tag, tags):
                session.connection().execute(insert(table), rows)
    if not ours.database.file:  # Or autovacuum would catch up on all of them while we measure.
        with ours.database.writer.execution_options(isolation_level="AUTOCOMMIT").connect() as link:
            link.exec_driver_sql("VACUUM ANALYZE")


def _last_page(ours: Ours, query: dict[str, Any]) -> dict[str, Any]:
    jobs = ordered(JobFilter(**query))
    with ours.database.read() as session:
        count = session.scalar(select(func.count()).select_from(jobs.order_by(None).subquery()))
        before = session.execute(jobs.offset(max(0, count - PAGE - 1)).limit(1)).first()
    return query | {"cursor": cursor_after(*before)} if before else query


def time_pages(ours: Ours, _peers: Peers) -> None:
    fill(ours)
    first = [each | {"sort": sort} for each, sort in product(FILTERS, get_args(Sort))]
    for which, pages in ("first", first), ("last", [_last_page(ours, each) for each in first]):
        times = [milliseconds(partial(ours.api.get, "/jobs", params=page), 3) for page in pages]
        worst = max(times)
        show(
            f"{which} pages of {len(pages)} lists of 100,000 jobs, median",
            statistics.median(times),
            "ms",
        )
        judged = f"{verdict('50', worst < 50)}; {first[times.index(worst)]}"
        show("  the slowest", worst, "ms", judged)
