"""A worker: it holds its leases, takes over lost jobs, and fills its free devices."""

import logging
import math
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from app import tables
from app.backend import Backend
from app.database import UNAVAILABLE
from app.errors import first_line
from app.home import exclusive, remembered
from app.services import workers
from app.services.attempts import Lease, ask_to_yield, end_lost_attempts, held_by, renew
from app.services.scheduling import Contended, claim
from app.services.status import get_job
from app.services.tidying import do_chores
from app.storage import StorageUnavailable
from trainers.extras import has_onnx
from workers.consumer import start_consumer
from workers.devices import Device, read_devices, read_load, spare_slot
from workers.patience import Reserve
from workers.plugins import Plugins
from workers.processes import warm_up
from workers.seats import Seat, own_address
from workers.supervisor import Supervisor

log = logging.getLogger(__name__)

CHORE_SECONDS = 2
#: When a look for work is still owed.
AGAIN_SECONDS = 0.02
#: Times as long as the last look took, before the next.
REST_FACTOR = 5


class Worker:
    def __init__(self, backend: Backend, name: str, devices: list[Device], folder: Path) -> None:
        self._backend, self._devices = backend, [*devices, spare_slot()]
        self._lease_seconds = backend.settings.lease_seconds
        self._tick_seconds = min(1.0, self._lease_seconds / 10)
        self._attempts_folder, self._reserve = folder / "attempts", Reserve(folder / "reserve")
        #: For a health check outside the process.
        self._heartbeat = folder / "heartbeat"
        self._id, self._name = remembered(folder / "id", secrets.token_hex(8)), name
        self._address = own_address(backend)
        #: Attempts that this worker is done with, though the database may not know it yet.
        self._over: set[Lease] = set()
        self._running: dict[Lease, Supervisor] = {}
        self._wake, self._asked, self._closed = (
            threading.Event(),
            threading.Event(),
            threading.Event(),
        )
        self._closing = False
        self._ticking = threading.Lock()
        self._plugins = Plugins(backend, self._closed, self.look_for_work)
        #: Set by a tick that began after `stop`, and so has found all of this worker's seats.
        self._all_found = threading.Event()
        self._busy_at, self._rested_at = time.monotonic(), 0.0
        #: Since when, and when last, the database has answered without a break.
        self._in_touch_since, self._in_touch_at = math.inf, -math.inf
        self._failing: set[str] = set()

    def start(self) -> None:
        # Holding its folder's lock proves that the earlier worker of this id is dead.
        shutil.rmtree(self._attempts_folder, ignore_errors=True)
        with self._backend.database.write() as session:
            end_lost_attempts(session, self._id)
            self._plugins.recall(session.get(tables.Worker, self._id))
            workers.announce(session, self._describe(), self._lease_seconds)
        for loop in self._keep_ticking, self._keep_tidying:
            threading.Thread(target=loop, name=loop.__name__, daemon=True).start()
        self.look_for_work()
        if self._plugins.start():  # So that the first request finds them.
            with self._ticking, self._backend.database.write() as session:
                workers.announce(session, self._describe(), self._lease_seconds)

    @property
    def idle_seconds(self) -> float:
        """Time without the database does not count: a job may be waiting there."""
        return self._in_touch_at - max(self._busy_at, self._in_touch_since)

    def look_for_work(self) -> None:
        self._asked.set()
        self._wake.set()

    def stop(self, hurry: threading.Event) -> None:
        """Have each job save a checkpoint and go back to the queue, unless `hurry` is set."""
        self._closing = True
        self._wake.set()
        supervisors = list(self._running.values())
        if supervisors:
            log.info("saving %d running job(s); signal again to stop at once", len(supervisors))
        for supervisor in supervisors:
            supervisor.stop()
        deadline = time.monotonic() + self._backend.settings.shutdown_seconds
        while (
            (not self._all_found.is_set() or self._running)
            and time.monotonic() < deadline
            and not hurry.wait(0.05)
        ):
            pass
        self._closed.set()
        self._wake.set()
        for supervisor in list(self._running.values()):
            supervisor.abandon()
            supervisor.join(1)
        with suppress(*UNAVAILABLE), self._backend.database.write() as session:
            end_lost_attempts(session, self._id)
            workers.withdraw(session, self._id)

    def _keep_ticking(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            closing = self._closing
            with self._ticking:
                self._try(self._tick)
            if closing:
                self._all_found.set()
            owed = self._asked.is_set() and not self._failing
            rest = max(AGAIN_SECONDS, self._rested_at - time.monotonic()) if owed else math.inf
            self._wake.wait(min(rest, self._tick_seconds))

    def _keep_tidying(self) -> None:
        while not self._closed.wait(CHORE_SECONDS):
            self._try(self._tidy)

    def _tidy(self) -> None:
        do_chores(self._backend)

    def _try(self, action: Callable[[], None]) -> None:
        """A worker outlives every error, and says each once."""
        try:
            action()
            self._failing.discard(action.__name__)
        except Exception as error:
            if action.__name__ not in self._failing:
                expected = isinstance(error, (*UNAVAILABLE, StorageUnavailable))
                log.warning("the worker keeps trying: %s", first_line(error), exc_info=not expected)
            self._failing.add(action.__name__)

    def _tick(self) -> None:
        running, database = dict(self._running), self._backend.database
        over = set(self._over)
        row = self._describe()
        with database.write() as session:
            workers.announce(session, row, self._lease_seconds)
            held = {each.lease: each for each in held_by(session, self._id)}
            led = [x for x, each in held.items() if each.node == 0 and x not in over]
            renew(session, led, self._held_seconds)
            if self._closing:  # So that their other nodes stop too.
                jobs = [lease.job_id for lease in held]
                ask_to_yield(session, jobs, f"the worker {self._name} was told to stop")
        self._over -= over - held.keys()
        with suppress(OSError):
            self._heartbeat.touch()
        for lease in running.keys() - held.keys():
            running[lease].abandon()
        for lease, each in held.items():
            stopping = each.stopping or self._closing
            if lease not in running and lease not in over and (each.ready or stopping):
                self._take_seat(*self._read_attempt(lease), stopping=stopping)
            elif stopping and lease in running:
                running[lease].stop()
        if self._has_been_in_touch_for_a_lease():
            with database.write() as session:
                if end_lost_attempts(session):
                    self._asked.set()
        # A message wakes one worker, but the plan may be for another's GPUs.
        has_gpus = any(device.type == "cuda" for device in self._devices)
        if self._asked.is_set() or self._backend.settings.poll or has_gpus:
            self._asked.clear()
            if not self._closing:
                self._claim()
        if held or self._running or self._plugins.are_loading:
            self._busy_at = time.monotonic()

    def _describe(self) -> tables.Worker:
        trainers, plugins = self._plugins.describe()
        return tables.Worker(
            id=self._id,
            name=self._name,
            address=self._address,
            trainers=trainers,
            plugins=plugins,
            onnx=has_onnx(),
            devices=read_devices(self._booked()),
            load=read_load(),
            closing=self._closing,
        )

    def _booked(self) -> dict[Device, float]:
        seats = [supervisor.seat for supervisor in list(self._running.values())]
        return {d: sum(seat.share for seat in seats if d in seat.devices) for d in self._devices}

    @property
    def _held_seconds(self) -> float:
        """A tick short of the lease, since others notice its end only at their next tick."""
        return self._lease_seconds - self._tick_seconds

    def _has_been_in_touch_for_a_lease(self) -> bool:
        """After an outage all leases have run out, and their holders need time to renew them."""
        time_now = time.monotonic()
        if time_now - self._in_touch_at > self._lease_seconds / 2:
            self._in_touch_since = time_now
        self._in_touch_at = time_now
        return time_now - self._in_touch_since >= self._held_seconds

    def _claim(self) -> None:
        # A long queue takes a while to look through, so a burst of calls shares a few looks.
        if (began := time.monotonic()) < self._rested_at:
            self._asked.set()
            return
        try:
            for claimed in claim(self._backend.database, self._id, self._held_seconds):
                self._take_seat(*claimed)
                began = time.monotonic()
        except Contended:
            self._asked.set()
        self._rested_at = time.monotonic() + min(1, REST_FACTOR * (time.monotonic() - began))

    def _read_attempt(self, lease: Lease) -> tuple[tables.Job, tables.Attempt]:
        with self._backend.database.read() as session:
            job = get_job(session, lease.job_id)
            session.refresh(job, ["needs", "attempts"])
            return job, job.attempts[lease.attempt - 1]

    def _take_seat(
        self, job: tables.Job, attempt: tables.Attempt, *, stopping: bool = False
    ) -> None:
        """Not while an ended attempt's process still has the devices; a later tick comes back."""
        node = [each["worker_id"] for each in attempt.seats].index(self._id)
        devices = [each for each in self._devices if each.name in attempt.seats[node]["devices"]]
        seat, booked = Seat(job, attempt, node, devices, self._address), self._booked()
        if attempt.lease_until is None or any(booked[each] + seat.share > 1 for each in devices):
            return
        log.info("%s starts", attempt, extra=seat.lease.log_fields)
        folder = self._attempts_folder / f"{job.id}-{attempt.number}"
        supervisor = Supervisor(
            self._backend, self._plugins, seat, folder, self._reserve, self._forget
        )
        self._running[seat.lease] = supervisor
        if stopping:
            supervisor.stop()
        supervisor.start()

    def _forget(self, lease: Lease) -> None:
        log.info("the attempt has ended", extra=lease.log_fields)
        self._over.add(lease)
        del self._running[lease]
        self.look_for_work()


@contextmanager
def running_worker(
    backend: Backend, name: str, devices: list[Device], hurry: threading.Event
) -> Iterator[Worker]:
    folder = backend.settings.home / "workers" / quote(name, safe="").replace(".", "%2E")
    folder.mkdir(parents=True, exist_ok=True)
    refusal = (
        f"a worker named {name!r} is running on this home already; give this one another --name"
    )
    with exclusive(folder / "lock", refusal):
        warm_up(folder)
        worker = Worker(backend, name, devices, folder)
        worker.start()
        try:
            start_consumer(backend.settings.broker_url, name, worker.look_for_work)
            yield worker
        finally:
            worker.stop(hurry)
