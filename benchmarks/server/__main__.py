"""The server beside its peers, on SQLite and on a PostgreSQL that this command starts."""

import argparse
import sqlite3
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg

from benchmarks.machine import describe_machine
from benchmarks.server import growth, jobs, listing, metrics, steps, streams, transfers
from benchmarks.server.ours import DurablePostgres, serving
from benchmarks.server.peers import Peers

#: In the order in which they run: the later ones fill the database.
MEASUREMENTS = {
    "start": jobs.time_start,
    "memory": jobs.weigh_idle_server,
    "first-step": jobs.time_first_step,
    "latency": jobs.time_logged_values,
    "step": steps.time_steps,
    "transfers": transfers.time_transfers,
    "points": metrics.time_points,
    "streams": streams.time_streams,
    "growth": growth.time_growth,
    "submissions": jobs.time_submissions,
    "list": listing.time_pages,
}
#: The database has no part in these, so they run with the first one only.
ONCE = "step", "transfers"
DATABASES = "sqlite", "postgresql"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.server", description=__doc__)
    parser.add_argument("--mlflow", type=Path, help="a virtual environment that holds MLflow")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    arguments, began = parser.parse_args(), time.monotonic()
    chosen = [name for name in MEASUREMENTS if name in arguments.only]
    print(describe_machine("traindock", "lightning", "tensorboard", "uvicorn", "fastapi"))
    peers = Peers(arguments.mlflow)
    for database in arguments.databases:
        with ExitStack() as stack:
            url, title = None, f"SQLite {sqlite3.sqlite_version}"
            if database == "postgresql":
                url = stack.enter_context(DurablePostgres()).new_database()
                with psycopg.connect(url) as connection:
                    title = f"PostgreSQL {connection.info.parameter_status('server_version')}"
            print(f"\n{title}")
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            ours = stack.enter_context(serving(home, url))
            for name in chosen:
                MEASUREMENTS[name](ours, peers)
        chosen = [name for name in chosen if name not in ONCE]
    print(f"\n{time.monotonic() - began:.0f} s in all")


if __name__ == "__main__":
    main()
