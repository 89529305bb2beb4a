"""Bringing the database up to date at start."""

import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import Connection, NullPool, func, select, text

from app.database import BUSY_SECONDS, AdvisoryLock, Database, sqlite_engine
from app.errors import StartupError


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """Safe when several processes start at once. A migration happens wholly or not at all."""
    if not database.file:
        with database.writer.begin() as connection:
            for limit in "idle_in_transaction_session", "lock", "statement":
                connection.execute(text(f"SET LOCAL {limit}_timeout = 0"))
            connection.execute(select(func.pg_advisory_xact_lock(AdvisoryLock.MIGRATING.value)))
            if revisions := _revisions(connection):
                if not revisions[0]:
                    _require_utf8(connection)
                command.upgrade(alembic_config(connection), "head")
        return
    # With foreign keys on, rebuilding a table would delete the rows that refer to it.
    engine = sqlite_engine(database.url, "BEGIN IMMEDIATE", foreign_keys=False, poolclass=NullPool)
    with FileLock(f"{database.file}.lock"):
        with closing(sqlite3.connect(database.file, BUSY_SECONDS)) as raw:
            raw.execute("PRAGMA journal_mode = WAL")
        with engine.begin() as connection:
            if revisions := _revisions(connection):
                if old := revisions[0]:
                    _back_up(database.file, Path(f"{database.file}.{old}.backup"))
                command.upgrade(alembic_config(connection), "head")
                if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
                    raise StartupError("the migration would break the database, and was undone")


def _revisions(connection: Connection) -> tuple[str | None, str | None] | None:
    """The database's revision and the code's, if they differ."""
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    current = MigrationContext.configure(connection).get_current_revision()
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise StartupError(
            f"a newer traindock has used this database (revision {current}); upgrade traindock"
        )
    head = scripts.get_current_head()
    return None if current == head else (current, head)


def _require_utf8(connection: Connection) -> None:
    """Any other would fail the first job that prints a character which it lacks."""
    if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
        raise StartupError(
            f"the database's encoding is {encoding}; make one with `createdb -E UTF8 -T template0`"
        )


def _back_up(file: Path, backup: Path) -> None:
    with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(backup)) as target:
        source.backup(target)
