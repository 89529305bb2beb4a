import threading

import pytest

from app.services.scheduling import claim
from app.services.status import get_job
from tests.database.fleets import register, worker
from workers import memory
from workers.devices import Device
from workers.patience import Reserve
from workers.plugins import Plugins
from workers.seats import Seat
from workers.supervisor import Supervisor


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_job_that_takes_all_memory_is_ended_for_good(backend, new_job, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "read_memory", lambda: (0, 10**6))
    job_id = new_job(preset="tiny", config={"steps": 1})
    register(backend, worker("a"))
    (claimed,) = claim(backend.database, "a", 60)
    seat = Seat(*claimed, 0, [Device("cpu", "cpu:0", 1)], "127.0.0.1")
    plugins, reserve = Plugins(backend, threading.Event(), print), Reserve(tmp_path / "reserve")
    Supervisor(backend, plugins, seat, tmp_path / "attempt", reserve, print).run()
    with backend.database.read() as session:
        job = get_job(session, job_id)
    assert (job.status, job.error["code"]) == ("failed", "out_of_memory")
    assert "of its worker's" in job.error["message"]
