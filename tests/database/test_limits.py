"""What a job writes is bounded, and reaching a bound does not stop it."""

import threading

import pytest
from sqlalchemy import text

from app.database import UNAVAILABLE, insert_rows
from app.services import logs
from app.services.events import list_notices
from app.services.metrics import MAX_SERIES, read_metrics
from app.services.status import get_job
from app.tables import Chore
from tests.database.fleets import take, worker
from trainers.protocol import Failed, Metrics
from workers.recorder import Recorder


@pytest.fixture
def recorded(backend, new_job, tmp_path):
    def record(*batches):
        job_id = new_job()
        recorder = Recorder(backend, take(backend, worker("a")), tmp_path, threading.Event())
        for batch in batches:
            recorder.record(batch)
        with backend.database.read() as session:
            job = get_job(session, job_id)
            notices = text("SELECT count(*) FROM events WHERE type = 'notice'")
            assert session.scalar(notices) == 1
            return (
                list_notices(session, job)[0].message,
                read_metrics(session, job, ["train/0", "train/more"], -1, 0).series,
                logs.read_log(session, job_id, 0),
            )

    return record


def test_further_series_are_refused_and_the_others_go_on(recorded):
    first = Metrics(1, 0, {f"train/{number}": 1 for number in range(MAX_SERIES + 5)})
    notice, series, _ = recorded([first], [Metrics(2, 0, {"train/more": 1, "train/0": 2})])
    assert "2,000 series" in notice
    assert {name: each.values for name, each in series.items()} == {"train/0": [1, 2]}


def test_a_full_log_says_so_and_still_tells_how_the_job_ended(recorded, monkeypatch):
    monkeypatch.setattr(logs, "MAX_CHARACTERS", 50_000)
    notice, _, log = recorded(["a" * 40_000], ["b" * 40_000], ["c", Failed("diverged", "NaN")])
    assert "full at 50,000 characters" in notice
    assert log == "a" * 40_000 + "b" * 10_000 + f"\n{notice}\nattempt 1 ended: NaN\n"


@pytest.mark.parametrize("settings", ["postgresql"], indirect=True)
def test_a_connection_lost_under_many_rows_is_an_outage(backend):
    with pytest.raises(UNAVAILABLE), backend.database.write() as session:
        process = session.scalar(text("SELECT pg_backend_pid()"))
        with backend.database.read() as other:
            other.execute(text("SELECT pg_terminate_backend(:id, 60000)"), {"id": process})
        insert_rows(session, Chore, ("folder", "due_at"), [("a", 0.0), ("b", 0.0)])
    with backend.database.read() as session:
        assert session.scalar(text("SELECT count(*) FROM chores")) == 0
