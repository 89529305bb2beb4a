"""Real PostgreSQL, Redis and S3 servers, each on a loopback port of its own."""

import glob
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.support.needs import missing


def free_port():
    """Below the range of outgoing connections, so that it stays free while its server is down."""
    while True:
        port = 15000 + secrets.randbelow(15000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def eventually(condition, seconds=60, message="the condition never held", pause=0.05):
    """Looks up to three times less often as the wait grows, since looking takes a core's time."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, message
        time.sleep(pause * min(1 + waited, 3))
    return value


class Service:
    stop_signal = signal.SIGKILL
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="traindock-test-"))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, cwd=self.folder, user=self.user
            )
        eventually(self.answers, message=f"{self.command()} did not start")

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def stop(self, how=None):
        self.thaw()
        self.process.send_signal(how or self.stop_signal)
        self.process.wait()

    def _signal_all(self, number):
        with suppress(psutil.NoSuchProcess):
            first = psutil.Process(self.process.pid)
            first.send_signal(number)
            for process in first.children():
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        if self.process.poll() is None:
            self._signal_all(signal.SIGCONT)


class Postgres(Service):
    stop_signal = signal.SIGQUIT  # Its immediate shutdown, which the next start recovers from.

    def __init__(self):
        debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
        initdb = debian[-1] if debian else shutil.which("initdb")
        if not initdb:
            missing("PostgreSQL is missing: apt-get install postgresql, or brew install postgresql")
        super().__init__()
        self.program = Path(initdb).with_name("postgres")
        if os.geteuid() == 0:  # It refuses to run as root.
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        command = [
            initdb,
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def command(self):
        return [self.program, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True

    def new_database(self, template="template1"):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


class Redis(Service):
    def __init__(self):
        if not shutil.which("redis-server"):
            missing("Redis is missing: apt-get install redis-server, or brew install redis")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]


class S3(Service):
    def command(self):
        return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]

    def new_bucket(self, port=None):
        """The environment of a process that stores its files there."""
        bucket, endpoint = f"test-{secrets.token_hex(4)}", f"http://127.0.0.1:{port or self.port}"
        httpx.put(f"{endpoint}/{bucket}", trust_env=False, timeout=60).raise_for_status()
        return {
            "TRAINDOCK_STORAGE_URL": f"s3://{bucket}/traindock",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }


class Relay:
    """Passes connections on to a port of ours, until it is cut."""

    def __init__(self, target):
        self.target, self.port = target, free_port()

    def __enter__(self):
        self.sockets = [socket.create_server(("127.0.0.1", self.port))]
        threading.Thread(target=self._accept, args=(self.sockets,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self.sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, sockets):
        with suppress(OSError):
            while True:
                sockets.append(sockets[0].accept()[0])
                sockets.append(socket.create_connection(("127.0.0.1", self.target)))
                for ends in sockets[-2:], sockets[:-3:-1]:
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with source, suppress(OSError):
            while data := source.recv(2**18):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
