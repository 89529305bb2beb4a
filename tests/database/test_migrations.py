import shutil
import sqlite3
from contextlib import closing
from importlib.resources import files

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, inspect, text

from app.backend import open_backend
from app.errors import StartupError
from app.migrate import alembic_config, migrate
from app.services.attempts import end_lost_attempts
from app.services.listing import JobFilter, list_jobs
from app.services.logs import add_log
from app.services.metrics import add_metrics
from app.services.results import set_result
from app.services.status import get_job
from app.tables import Table
from trainers.protocol import Metrics

LATER_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "later", "{head}"

def upgrade():
    with op.batch_alter_table("jobs", recreate="{recreate}") as jobs:
        jobs.add_column(sa.Column("note", sa.String))
    {ending}
"""


def scalar(backend, statement):
    with backend.database.read() as session:
        return session.scalar(text(statement))


@pytest.fixture
def add_migration(backend, tmp_path, monkeypatch):
    def add(ending="pass"):
        scripts = shutil.copytree(str(files("migrations")), tmp_path / "migrations")
        head = scalar(backend, "SELECT version_num FROM alembic_version")
        recreate = "always" if backend.database.file else "auto"
        (scripts / "versions/later.py").write_text(
            LATER_MIGRATION.format(head=head, recreate=recreate, ending=ending)
        )
        monkeypatch.setattr("app.migrate.files", lambda _: scripts)
        return head

    return add


def test_migrations_match_the_tables_and_go_down_again(backend):
    with backend.database.writer.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []
        command.downgrade(alembic_config(connection), "base")
        assert inspect(connection).get_table_names() == ["alembic_version"]


def test_jobs_of_the_first_revision_go_on(backend):
    """A finished job, one that runs with its weights, and one that waits for the second."""
    job = dict.fromkeys(["priority", "retries", "not_before", "event_count"], 0)
    job |= {
        "max_retries": 3,
        "log_size": 0,
        "created_at": 1,
        "progress": {},
        "latest": {},
        "config": {},
    }
    job |= {"request_digest": "", "owner": "admin", "kind": "train", "trainer": "text_recognition"}
    job["resources"] = {"device": "auto", "devices": 1, "nodes": 1, "worker": None}
    attempt = {"job_id": "b", "number": 1, "worker_id": "w", "worker": 'the "box"', "batches": 3}
    attempt |= {"device": "cuda:1", "started_at": 2, "seen_at": 3, "lease_until": 4}
    with backend.database.writer.begin() as connection:
        command.downgrade(alembic_config(connection), "0001")
        (old := MetaData()).reflect(connection)
        for fields in (
            {"id": "a", "status": "succeeded"},
            {"id": "b", "status": "running", "weights": "a@7", "source_id": "a", "source_step": 7},
            {"id": "c", "status": "queued", "weights": "b", "source_id": "b"},
        ):
            connection.execute(old.tables["jobs"].insert(), job | fields)
        connection.execute(old.tables["attempts"].insert(), attempt)

    migrate(backend.database)
    with backend.database.write() as session:
        c, b, _ = list_jobs(session, JobFilter()).items
        assert c.waiting_for == "job b to succeed, for its weights"
        assert (b.attempts[0].worker, b.attempts[0].device) == ('the "box"', "cuda:1")
        (need,) = get_job(session, "b").needs
        assert (need.field, need.source_id, need.source_step) == ("weights", "a", 7)
        assert end_lost_attempts(session, "w") == 1
        assert get_job(session, "b").status == "queued"


def test_the_job_list_is_built_from_the_jobs_that_there_were(backend, new_job):
    scored = new_job(name="Éclair", tags=["a", "b"], priority=3)
    new_job()
    with backend.database.write() as session:
        set_result(session, get_job(session, scored), {"test/accuracy": 0.5})

    def listings():
        with backend.database.read() as session:
            return session.execute(text("SELECT * FROM listings ORDER BY number")).all()

    kept_in_step = listings()
    with backend.database.writer.begin() as connection:
        command.downgrade(alembic_config(connection), "0006")
    migrate(backend.database)
    assert listings() == kept_in_step
    assert [row.goodness for row in kept_in_step] == [0.5, None]


def test_outputs_are_kept_when_their_tables_are_rebuilt(backend, new_job):
    def contents():
        with backend.database.read() as session:
            tables = "events", "log_chunks", "series", "points"
            return [set(session.execute(text(f"SELECT * FROM {each}"))) for each in tables]

    job_id = new_job()
    with backend.database.writer.begin() as connection:
        command.downgrade(alembic_config(connection), "0007")
    with backend.database.write() as session:
        add_log(session, job := get_job(session, job_id), "a line\n")
        add_metrics(session, job, [Metrics(1, 0, {"loss": 1})])
    before = contents()
    migrate(backend.database)
    assert all(before) and contents() == before
    if backend.database.file:
        assert "WITHOUT ROWID" in scalar(
            backend, "SELECT sql FROM sqlite_master WHERE name='events'"
        )


def test_a_newer_database_is_refused(backend, settings):
    with backend.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StartupError, match="newer traindock"), open_backend(settings):
        pass


def test_a_migration_keeps_every_row_and_backs_sqlite_up(backend, new_job, add_migration):
    new_job(tags=["kept"])
    head = add_migration()
    migrate(backend.database)
    assert (
        scalar(backend, "SELECT tag FROM tags JOIN jobs ON id = job_id WHERE note IS NULL")
        == "kept"
    )
    if backend.database.file:
        with closing(sqlite3.connect(f"{backend.database.file}.{head}.backup")) as backup:
            assert backup.execute(
                "SELECT tag, version_num FROM tags, alembic_version"
            ).fetchall() == [("kept", head)]


def test_a_migration_that_fails_changes_nothing(backend, add_migration):
    head = add_migration(ending="raise KeyError")
    with pytest.raises(KeyError):
        migrate(backend.database)
    assert scalar(backend, "SELECT version_num FROM alembic_version") == head
    assert "note" not in [
        column["name"] for column in inspect(backend.database.reader).get_columns("jobs")
    ]
