import pytest

from app.services.jobs import JobFilter, list_jobs
from app.services.status import get_job

RESULTS = {
    "b": {"validation/accuracy": 0.5, "test/accuracy": 1},
    "C": None,
    "a": {"test/accuracy": 0.75},
    "d": {"validation/accuracy": 0},
}


@pytest.mark.parametrize(
    ("sort", "order"),
    [
        ("-created", "daCb"),
        ("created", "bCad"),
        ("name", "abCd"),
        ("-best", "abdC"),
        ("best", "dbaC"),
    ],
)
def test_pages_follow_the_order_asked_for(backend, new_job, sort, order):
    for name, result in RESULTS.items():
        job_id = new_job(name=name)
        with backend.database.write() as session:
            get_job(session, job_id).result = result
    with backend.database.read() as session:
        first = list_jobs(session, JobFilter(sort=sort, limit=3))
        second = list_jobs(session, JobFilter(sort=sort, limit=3, cursor=first.next))
    jobs = first.items + second.items
    assert ("".join(job.name for job in jobs), second.next) == (order, None)
    best = {job.name: job.best and job.best.value for job in jobs}
    assert best == {"a": 0.75, "b": 0.5, "C": None, "d": 0}
