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
from app.home import exclusive, remembered
from app.services import fleet
from app.services.attempts import Lease, claim, end_lost_attempts, renew
from app.services.tidying import do_chores
from app.storage import StorageUnavailable
from workers.consumer import start_consumer
from workers.devices import Device
from workers.patience import Reserve, first_line
from workers.processes import warm_up
from workers.supervisor import Supervisor

log = logging.getLogger(__name__)

CHORE_SECONDS = 2


class Worker:
    def __init__(self, backend: Backend, name: str, devices: list[Device], folder: Path) -> None:
        self._backend, self._devices = backend, devices
        self._lease_seconds = backend.settings.lease_seconds
        self._tick_seconds = min(1.0, self._lease_seconds / 10)
        self._attempts_folder, self._reserve = folder / "attempts", Reserve(folder / "reserve")
        #: For a health check outside the process.
        self._heartbeat = folder / "heartbeat"
        self._row = tables.Worker(
            id=remembered(folder / "id", secrets.token_hex(8)),
            name=name,
            gpus=sum(device.type == "cuda" for device in devices),
            cpu_slots=sum(device.type == "cpu" for device in devices),
        )
        self._running: dict[Lease, Supervisor] = {}
        self._wake, self._asked, self._closed = (
            threading.Event(),
            threading.Event(),
            threading.Event(),
        )
        self._draining = False
        self._claiming = threading.Lock()
        #: Since when, and when last, the database has answered without a break.
        self._in_touch_since, self._in_touch_at = math.inf, -math.inf
        self._failing: set[str] = set()

    def start(self) -> None:
        # Holding its folder's lock proves that the earlier worker of this id is dead.
        shutil.rmtree(self._attempts_folder, ignore_errors=True)
        with self._backend.database.write() as session:
            end_lost_attempts(session, self._row.id)
            fleet.announce(session, self._row, self._lease_seconds)
        for loop in self._keep_ticking, self._keep_tidying:
            threading.Thread(target=loop, name=loop.__name__, daemon=True).start()
        self.look_for_work()

    def look_for_work(self) -> None:
        self._asked.set()
        self._wake.set()

    def stop(self, hurry: threading.Event) -> None:
        """Have each job save a checkpoint and go back to the queue, unless `hurry` is set."""
        with self._claiming:
            self._draining = True
        supervisors = list(self._running.values())
        if supervisors:
            log.info("saving %d running job(s); signal again to stop at once", len(supervisors))
        for supervisor in supervisors:
            supervisor.stop()
        deadline = time.monotonic() + self._backend.settings.shutdown_seconds
        while self._running and time.monotonic() < deadline and not hurry.wait(0.05):
            pass
        self._closed.set()
        self._wake.set()
        for supervisor in supervisors:
            supervisor.abandon()
            supervisor.join(1)
        with suppress(*UNAVAILABLE), self._backend.database.write() as session:
            end_lost_attempts(session, self._row.id)
            fleet.withdraw(session, self._row.id)

    def _keep_ticking(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            self._try(self._tick)
            self._wake.wait(self._tick_seconds)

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
        running = dict(self._running)
        with self._backend.database.write() as session:
            fleet.announce(session, self._row, self._lease_seconds)
            held = renew(session, running, self._held_seconds)
        with suppress(OSError):
            self._heartbeat.touch()
        for lease, supervisor in running.items():
            if lease not in held:
                supervisor.abandon()
            elif held[lease]:
                supervisor.stop()
        if self._has_been_in_touch_for_a_lease():
            with self._backend.database.write() as session:
                if end_lost_attempts(session):
                    self._asked.set()
        if self._asked.is_set() or self._backend.settings.poll:
            self._asked.clear()
            while self._claim_one():
                pass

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

    def _claim_one(self) -> bool:
        with self._claiming:
            busy = {supervisor.device for supervisor in list(self._running.values())}
            free = {device.name: device for device in reversed(self._devices) if device not in busy}
            if self._draining or not free:
                return False
            with self._backend.database.write() as session:
                offer = {device.type: name for name, device in free.items()}
                claimed = claim(session, self._row, offer, self._held_seconds)
            if claimed is None:
                return False
            job, attempt = claimed
            lease = Lease(job.id, attempt.number)
            log.info("job %s: attempt %d starts on %s", job.id, attempt.number, attempt.device)
            folder = self._attempts_folder / f"{job.id}-{attempt.number}"
            self._running[lease] = supervisor = Supervisor(
                self._backend, job, lease, free[attempt.device], folder, self._reserve, self._forget
            )
            supervisor.start()
            return True

    def _forget(self, lease: Lease) -> None:
        log.info("job %s: attempt %d has ended", lease.job_id, lease.attempt)
        del self._running[lease]
        self.look_for_work()


@contextmanager
def running_worker(
    backend: Backend, name: str, devices: list[Device], hurry: threading.Event
) -> Iterator[None]:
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
            yield
        finally:
            worker.stop(hurry)
