"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import math
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from enum import IntEnum
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url
from sqlalchemy.orm import Session, sessionmaker

from app.errors import StartupError
from app.settings import Settings
from app.tables import Table

#: The database is away, busy or full, and the same transaction may work later.
UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
BUSY_SECONDS = 30
#: A connection that was idle for longer is tested before use. No restart is quicker than this.
TRUSTED_SECONDS = 0.05
#: SQLite's log otherwise stays as large as the largest transaction made it.
WAL_KEPT_BYTES = 64 * 2**20
#: An error's text goes to the log, and a statement's values may be secrets.
QUIET: dict[str, Any] = {"hide_parameters": True}
POSTGRESQL_CLOCK = "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS double precision)"


class AdvisoryLock(IntEnum):
    """PostgreSQL's, by numbers that all versions agree on."""

    MIGRATING = 0x7464
    SCHEDULING = 0x7465


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = database_url(settings)
        self.file = Path(str(self.url.database)) if self.url.drivername == "sqlite" else None
        if self.file:
            # One writing connection: threads queue for it, rather than sleep and try again.
            self.writer = sqlite_engine(self.url, "BEGIN IMMEDIATE", pool_size=1, max_overflow=0)
            self.reader = sqlite_engine(self.url, "BEGIN", pool_size=8, max_overflow=40)
            glancer = self.reader
        else:
            self.writer = _postgresql_engine(self.url, settings.lease_seconds)
            self.reader = self.writer.execution_options(isolation_level="REPEATABLE READ")
            glancer = self.writer.execution_options(isolation_level="AUTOCOMMIT")
        self._glances = sessionmaker(glancer, expire_on_commit=False)
        self._reads = sessionmaker(self.reader, expire_on_commit=False)
        self._writes = sessionmaker(self.writer, expire_on_commit=False)

    def read(self) -> AbstractContextManager[Session]:
        """A transaction that sees one moment's state."""
        return self._reads.begin()

    def glance(self) -> AbstractContextManager[Session]:
        """For reads that need not agree with each other. It spares two trips to PostgreSQL."""
        return self._glances.begin()

    def write(self) -> AbstractContextManager[Session]:
        return self._writes.begin()

    def close(self) -> None:
        self.writer.dispose()
        self.reader.dispose()


def now(session: Session) -> float:
    """The database's clock, so that machines need not agree on the time."""
    connection = session.connection()
    if connection.dialect.name == "sqlite":  # Its clock is this machine's.
        return time.time()
    if "clock" not in session.info:  # Asked once a transaction, and counted on from there.
        asked = connection.exec_driver_sql(POSTGRESQL_CLOCK).scalar_one()
        session.info["clock"] = asked - time.monotonic()
    return float(session.info["clock"] + time.monotonic())


def insert_rows(
    session: Session, table: type[Table], names: Sequence[str], rows: list[tuple[Any, ...]]
) -> None:
    """For many small rows, on which SQLAlchemy would spend longer than the database does."""
    connection = session.connection()
    dialect, target = connection.dialect, f"{table.__tablename__} ({', '.join(names)})"
    if dialect.name == "postgresql" and len(rows) > 1:
        types = [table.__table__.c[name].type.compile(dialect).lower() for name in names]
        _copy(connection, target, types, rows)
    elif rows:
        marks = ", ".join(["?" if dialect.name == "sqlite" else "%s"] * len(names))
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", rows)


def _copy(connection: Connection, target: str, types: list[str], rows: list[Any]) -> None:
    driver: Any = connection.connection
    base = connection.dialect.loaded_dbapi.Error
    try:
        with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN BINARY") as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)
    except base as error:  # As SQLAlchemy would raise it, so that an outage is known for one.
        if driver.broken:
            connection.invalidate()
        raise exc.DBAPIError.instance(None, None, error, base) from error


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.home / "traindock.db"))
    try:
        url = make_url(settings.database_url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in (url.host or ""):  # The rest of the password, which errors would show.
            raise StartupError("TRAINDOCK_DATABASE_URL: write @ in a password as %40")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise StartupError("TRAINDOCK_DATABASE_URL: expected postgresql://… or sqlite:///<file>")


def sqlite_engine(url: URL, begin: str, *, foreign_keys: bool = True, **pool: Any) -> Engine:
    # The driver's own transaction handling starts late, and so loses concurrent updates.
    engine = create_engine(
        url, connect_args={"timeout": BUSY_SECONDS, "isolation_level": None}, **QUIET, **pool
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute(f"PRAGMA foreign_keys = {int(foreign_keys)}")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {WAL_KEPT_BYTES}")

    @event.listens_for(engine, "begin")
    def start(connection: Connection) -> None:
        connection.exec_driver_sql(begin)

    return engine


def _postgresql_engine(url: URL, lease_seconds: float) -> Engine:
    network = {
        "connect_timeout": 5,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        "tcp_user_timeout": 30_000,
    }
    engine = create_engine(
        url,
        connect_args={name: value for name, value in network.items() if name not in url.query},
        # Whatever the server's defaults: a write must see what committed while it waited for a row.
        isolation_level="READ COMMITTED",
        client_encoding="utf8",
        pool_size=5,
        max_overflow=15,
        **QUIET,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        # A process frozen inside a transaction would hold its job's row for ever.
        connection.execute(f"SET idle_in_transaction_session_timeout = {int(lease_seconds * 1000)}")
        connection.execute(f"SET lock_timeout = '{BUSY_SECONDS}s'")
        # A new series is in no statistics yet, and would be read whole for its last few points.
        connection.execute("SET enable_bitmapscan = off")
        connection.commit()

    @event.listens_for(engine, "checkin")
    def note_use(_connection: Any, record: Any) -> None:
        record.info["used"] = time.monotonic()

    @event.listens_for(engine, "checkout")
    def test_if_idle(connection: Any, record: Any, _proxy: Any) -> None:
        if time.monotonic() - record.info.get("used", math.inf) > TRUSTED_SECONDS:
            try:
                engine.dialect.do_ping(connection)
            except engine.dialect.loaded_dbapi.Error as error:
                raise exc.InvalidatePoolError from error

    return engine
