"""Databases and machines that are set up otherwise than ours."""

import secrets
import threading
import time

import psycopg
import pytest
from sqlalchemy import text

from app import database, home
from app.backend import open_backend
from app.errors import StartupError
from app.services.artifacts import list_artifacts
from app.services.jobs import view_job
from app.services.status import get_job
from app.settings import Settings
from app.tables import Chore
from tests.database.fleets import take, worker
from tests.support.services import free_port
from trainers.errors import JobError
from trainers.protocol import Artifact, Metrics
from workers.recorder import Recorder

on_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("settings", ["postgresql"], indirect=True)


def test_two_machines_never_use_one_sqlite_file_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(home, "BOOT_ID", boot_id := tmp_path / "boot_id")
    settings = Settings(home=tmp_path, database_url=None, storage_url=None)
    boot_id.write_text("first")
    with open_backend(settings), open_backend(settings):
        boot_id.write_text("second")
        with pytest.raises(StartupError, match="another machine"), open_backend(settings):
            pass
    with open_backend(settings):
        pass


@on_sqlite
def test_sqlites_log_shrinks_after_a_large_transaction(settings, monkeypatch):
    monkeypatch.setattr(database, "WAL_KEPT_BYTES", 2**20)
    with open_backend(settings) as backend:
        for size in 2**23, 1:
            with backend.database.write() as session:
                session.add(Chore(folder="a" * size, due_at=0))
        assert (settings.home / "traindock.db-wal").stat().st_size <= 2**20


def test_a_new_database_must_hold_any_text(postgres, tmp_path):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("CREATE DATABASE narrow ENCODING SQL_ASCII TEMPLATE template0")
    settings = Settings(home=tmp_path, database_url=postgres.url("narrow"))
    with pytest.raises(StartupError, match="SQL_ASCII"), open_backend(settings):
        pass


@on_postgresql
def test_writes_do_not_take_the_servers_isolation_level(settings):
    with psycopg.connect(settings.database_url, autocommit=True) as connection:
        name = connection.info.dbname
        connection.execute(
            f"ALTER DATABASE {name} SET default_transaction_isolation = serializable"
        )
    with open_backend(settings) as backend:
        read, write = backend.database.read, backend.database.write
        for begin, level in (read, "repeatable read"), (write, "read committed"):
            with begin() as session:
                assert session.scalar(text("SHOW transaction_isolation")) == level


@on_postgresql
def test_a_connection_that_was_cut_while_idle_is_replaced(backend, settings):
    process = text("SELECT pg_backend_pid()")
    with backend.database.read() as session:
        first = session.scalar(process)
    with psycopg.connect(settings.database_url) as other:
        other.execute("SELECT pg_terminate_backend(%s, 10000)", [first])
    time.sleep(database.TRUSTED_SECONDS)
    with backend.database.glance() as session:
        assert session.scalar(process) != first
    with backend.database.write() as session:  # The glance leaves no autocommit behind.
        now = text("SELECT txid_current()")
        assert session.scalar(now) == session.scalar(now)


@pytest.mark.parametrize("url", ["u:se@cret@127.0.0.1:{}/d", "u@127.0.0.1:{}/d?password=secret"])
def test_a_refusal_shows_no_part_of_a_password(tmp_path, url):
    settings = Settings(home=tmp_path, database_url=f"postgresql://{url.format(free_port())}")
    with pytest.raises(StartupError) as refusal, open_backend(settings):
        pass
    assert "cret" not in str(refusal.value)


@on_postgresql
def test_an_odd_name_is_spelt_out_and_an_endless_one_ends_the_job(backend, new_job, tmp_path):
    job_id = new_job()
    recorder = Recorder(backend, take(backend, worker("a")), tmp_path, threading.Event())
    (file := tmp_path / "output").touch()
    recorder.record([Metrics(1, 0, {"train/a\0": 1}), Artifact("caf\udce9\n.txt", file)])
    with backend.database.read() as session:
        job = get_job(session, job_id)
        assert job.latest == {r"train/a\x00": 1}
        assert list_artifacts(session, job, "", 1).items[0].path == r"caf\udce9\n.txt"
    with pytest.raises(JobError, match="over 800 bytes"):
        recorder.record([Metrics(2, 0, {secrets.token_hex(2000): 1})])


@on_sqlite
def test_mig_instances_get_only_jobs_of_one_device(backend, new_job):
    split = worker("a", gpus=2)
    split.devices = [device | {"mig": device["type"] == "cuda"} for device in split.devices]
    pair, single = new_job(resources={"devices": 2}), new_job()
    assert take(backend, split).job_id == single
    with backend.database.read() as session:
        assert "a whole GPU" in view_job(session, get_job(session, pair)).waiting_for
