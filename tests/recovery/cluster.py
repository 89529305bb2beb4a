"""A whole installation, in either mode, whose parts can be broken."""

import re
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
from sqlalchemy import NullPool, create_engine, text

from tests.support.daemons import Daemon, Server
from tests.support.services import S3, Postgres, Redis, Relay, eventually

LEASE_SECONDS = 3


class Embedded(ExitStack):
    def __init__(self, folder, **settings):
        super().__init__()
        self.folder = folder
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        # Two slots, so that jobs use one thread each.
        self.settings = {"lease_seconds": LEASE_SECONDS, "cpu_slots": 2, "TMPDIR": self.temporary}
        self.settings |= settings

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        self.api = self.server.api
        return self

    def start(self):
        self.server = self.enter_context(Server(self.folder / "home", **self.settings))
        self.workers = {"embedded": self.server}
        self.database_url = f"sqlite:///{self.server.home}/traindock.db"
        self.files = self.server.home / "files"

    def query(self, statement):
        with create_engine(self.database_url, poolclass=NullPool).connect() as connection:
            return connection.scalars(text(statement)).all()

    def stored_keys(self):
        files = (file for file in self.files.rglob("jobs/*/**/*") if file.is_file())
        return {str(file.relative_to(self.files)) for file in files}

    @contextmanager
    def storage_failing(self):
        """As when a share is unmounted."""
        away = self.files.rename(self.files.with_name("away"))
        yield
        away.rename(self.files)

    def insist(self, method, path, **options):
        """A request, repeated while the server or its database is away."""
        deadline = time.monotonic() + 60
        while True:
            with suppress(httpx.TransportError):
                response = self.api.request(method, path, **options)
                if response.status_code != 503:
                    assert response.status_code < 500, response.text
                    return response
            assert time.monotonic() < deadline, "the server did not come back"
            time.sleep(0.1)

    def worker_of(self, job):
        return self.workers[job["attempts"][-1]["worker"]]


class Team(Embedded):
    """PostgreSQL, Redis, S3, a server and two workers, with no folder in common."""

    def start(self):
        self.postgres, self.redis, s3 = (
            self.enter_context(kind()) for kind in (Postgres, Redis, S3)
        )
        self.relay = self.enter_context(Relay(s3.port))
        self.settings |= s3.new_bucket(self.relay.port)
        self.settings |= {"database_url": self.postgres.url(), "broker_url": self.redis.url}
        self.database_url = self.postgres.url().replace(":", "+psycopg:", 1)
        self.server = Server(self.folder / "api", "--no-worker", **self.settings)
        self.workers = {
            name: Daemon(self.folder / name, "worker", "--name", name, **self.settings)
            for name in ("one", "two")
        }
        # All at once, so that they also race to create the tables.
        daemons = [self.server, *self.workers.values()]
        for daemon in daemons:
            self.push(daemon.start(wait=False))
        for daemon in daemons:
            eventually(daemon.is_ready)

    def stored_keys(self):
        bucket = self.settings["TRAINDOCK_STORAGE_URL"].split("/")[2]
        listing = httpx.get(
            f"{self.settings['AWS_ENDPOINT_URL']}/{bucket}?max-keys=100000", trust_env=False
        )
        return set(re.findall("<Key>traindock/(jobs/.*?)</Key>", listing.raise_for_status().text))

    @contextmanager
    def storage_failing(self):
        self.relay.__exit__()
        yield
        self.relay.__enter__()
