from typing import get_args

import pytest

from app.errors import Invalid
from app.schemas.jobs import JobChanges
from app.services.access import SERVERS_OWN
from app.services.control import delete_job, stop
from app.services.jobs import change_job
from app.services.listing import JobFilter, Sort, cursor_after, list_jobs
from app.services.results import set_result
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
            set_result(session, get_job(session, job_id), result)
    with backend.database.read() as session:
        first = list_jobs(session, JobFilter(sort=sort, limit=3))
        second = list_jobs(session, JobFilter(sort=sort, limit=3, cursor=first.next))
    jobs = first.items + second.items
    assert ("".join(job.name for job in jobs), second.next) == (order, None)
    best = {job.name: job.best and job.best.value for job in jobs}
    assert best == {"a": 0.75, "b": 0.5, "C": None, "d": 0}


def listed(backend, **wanted):
    """Page by page."""
    jobs, cursor = [], None
    while True:
        with backend.database.read() as session:
            page = list_jobs(session, JobFilter(**wanted, cursor=cursor))
        jobs += [job.id for job in page.items]
        if not (cursor := page.next):
            return jobs


def test_pages_neither_skip_nor_repeat_jobs_with_equal_or_missing_keys(backend, new_job):
    ids = [new_job(name=[None, "é", "É", "z"][n % 4], priority=n % 2) for n in range(8)]
    with backend.database.write() as session:
        for job_id in ids[::3]:
            set_result(session, get_job(session, job_id), {"test/accuracy": 1 / 3})
            stop(session, SERVERS_OWN, job_id, "cancel")
    for sort in get_args(Sort):
        assert listed(backend, sort=sort, limit=1) == listed(backend, sort=sort)
    assert listed(backend, sort="-name") == [ids[n] for n in (6, 5, 2, 1, 7, 3, 4, 0)]


def test_the_list_follows_every_change_of_a_job(backend, new_job):
    job_id = new_job(name="old", tags=["Old"])
    assert listed(backend, tag=["old"]) == listed(backend, tag=["Ol"]) == []
    with backend.database.write() as session:
        change_job(session, SERVERS_OWN, job_id, JobChanges(tags=["new"]))
    assert (listed(backend, tag=["Old"]), listed(backend, tag=["new"])) == ([], [job_id])
    with backend.database.write() as session:
        change_job(session, SERVERS_OWN, job_id, JobChanges(name="Straße Été"))
    with backend.database.write() as session:
        stop(session, SERVERS_OWN, job_id, "pause")
    assert listed(backend, q="STRASSE e\u0301t", status=["paused"], tag=["new"]) == [job_id]
    with backend.database.write() as session:
        delete_job(session, SERVERS_OWN, job_id)
    assert listed(backend) == []


def test_a_cursor_of_another_order_is_refused(backend):
    for cursor in "50", "words", cursor_after("a name", 7), cursor_after(1, 2**40):
        with backend.database.read() as session, pytest.raises(Invalid, match="same sort"):
            list_jobs(session, JobFilter(sort="priority", cursor=cursor))
