"""A job goes at once, and its many rows after it, in short transactions."""

from sqlalchemy import event, func, select

from app.services import tidying
from app.services.access import SERVERS_OWN
from app.services.control import delete_job
from app.services.logs import add_log
from app.services.metrics import add_metrics
from app.services.status import get_job
from app.tables import Event, Extreme, LogChunk, Point, Series
from trainers.protocol import Metrics


def count_rows(backend):
    with backend.database.read() as session:
        tables = Event, Extreme, LogChunk, Point, Series
        return [session.scalar(select(func.count()).select_from(each)) for each in tables]


def test_all_of_a_jobs_rows_go_in_parts_and_no_others(backend, new_job, monkeypatch):
    def fill():
        job_id = new_job()
        with backend.database.write() as session:
            job = get_job(session, job_id)
            add_metrics(session, job, [Metrics(n, 0, {"a": n, "b": n}) for n in range(300)])
            add_log(session, job, "a line\n")
        return job_id

    fill()
    of_one = count_rows(backend)
    deleted, changed = fill(), []
    with backend.database.write() as session:
        delete_job(session, SERVERS_OWN, deleted)
    assert count_rows(backend) == [2 * count for count in of_one]

    @event.listens_for(backend.database.writer, "after_cursor_execute")
    def note(_connection, cursor, *_):
        changed.append(cursor.rowcount)

    monkeypatch.setattr(tidying, "ROWS_AT_ONCE", 100)
    tidying.do_chores(backend)
    assert (count_rows(backend), max(changed)) == (of_one, 100)
