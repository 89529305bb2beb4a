"""A worker's plugins: each is read in a process of its own, published, and watched for edits."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from app import tables
from app.backend import Backend
from app.errors import first_line
from app.services.trainers import publish
from app.tables import Json
from trainers.descriptor import Descriptor
from trainers.errors import BrokenPlugin, JobError
from trainers.publication import published_descriptor
from trainers.registry import TRAINERS, plugin_sources
from workers.child import Errand
from workers.errands import run_errand
from workers.patience import Abandoned
from workers.processes import replace_forkserver

log = logging.getLogger(__name__)

IMPORT_SECONDS = 120
#: How long a start waits for them. Slower ones join when ready; later starts do not wait for those.
START_SECONDS = 20
LOOK_SECONDS = 1
#: A broken one is tried again even without an edit: a library may have been installed.
RETRY_SECONDS = 300


@dataclass(frozen=True)
class Reading:
    """What became of a plugin when it was last read."""

    descriptors: dict[str, Descriptor] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    since: float = 0
    error: str | None = None


class Plugins:
    def __init__(
        self, backend: Backend, closed: threading.Event, on_change: Callable[[], None]
    ) -> None:
        self._backend, self._closed, self._on_change = backend, closed, on_change
        self._sources = plugin_sources(backend.settings.plugins)
        self._readings: dict[str, Reading] = {}
        self._recalled: dict[str, Json] = {}
        self._slow: set[str] = set()
        self._read = threading.Condition()

    def recall(self, earlier: tables.Worker | None) -> None:
        """What this worker had before a restart can be submitted to while it is read again."""
        self._recalled = {each["source"]: each for each in earlier.plugins} if earlier else {}
        self._slow = {source for source, each in self._recalled.items() if each.get("slow")}

    def start(self) -> bool:
        """Returns whether there are any."""
        for source in self._sources:
            threading.Thread(target=self._watch, args=[source], name="plugin", daemon=True).start()
        awaited = set(self._sources) - self._slow
        with self._read:
            self._read.wait_for(lambda: awaited <= self._readings.keys(), START_SECONDS)
            self._slow |= awaited - self._readings.keys()
        return bool(self._sources)

    @property
    def are_loading(self) -> bool:
        return len(self._readings) < len(self._sources)

    def descriptor(self, name: str) -> Descriptor:
        offered = (reading.descriptors for reading in self._usable().values())
        for descriptors in TRAINERS, *offered:
            if name in descriptors:
                return descriptors[name]
        raise BrokenPlugin(f"the worker has just lost {name}")

    def describe(self) -> tuple[list[str], list[Json]]:
        """For the worker's row: the trainers that it can run, and each plugin's state."""
        readings, plugins = self._usable(), []
        for source in self._sources:
            reading = readings.get(source, Reading())
            version = next((each.version for each in reading.descriptors.values()), None)
            state: Json = {"source": source, "version": version, "since": reading.since}
            state |= {"trainers": list(reading.descriptors), "error": reading.error}
            state |= {} if source in readings else self._recalled.get(source, {})
            plugins.append(state | {"slow": source in self._slow})
        names = [name for reading in readings.values() for name in reading.descriptors]
        return [*TRAINERS, *names], plugins

    def _usable(self) -> dict[str, Reading]:
        """Of two that claim one name, the first keeps it."""
        usable: dict[str, Reading] = {}
        owners: dict[str, str] = {}
        for source in filter(self._readings.__contains__, self._sources):
            reading = self._readings[source]
            if taken := next(filter(owners.__contains__, reading.descriptors), None):
                reading = Reading(error=f"{owners[taken]} has a trainer named {taken!r} too")
            owners |= dict.fromkeys(reading.descriptors, source)
            usable[source] = reading
        return usable

    def _watch(self, source: str) -> None:
        files, seen, retry_at = [source], None, 0.0
        while not self._closed.is_set():
            if (stamps := _stamps(files)) != seen or time.monotonic() > retry_at:
                began = time.monotonic()
                try:
                    reading = self._load(source)
                except Abandoned:
                    return
                except Exception as error:  # The database or the forkserver, not the plugin.
                    log.warning("cannot read the plugin %s yet: %s", source, first_line(error))
                    replace_forkserver()
                else:
                    files = reading.files or [*files, *_neighbours(source)]
                    seen = {file: stamps.get(file, now) for file, now in _stamps(files).items()}
                    retry_at = time.monotonic() + RETRY_SECONDS if reading.error else float("inf")
                    files = list(seen)
                    if time.monotonic() - began < START_SECONDS:
                        self._slow.discard(source)
                    self._note(source, reading)
            self._closed.wait(LOOK_SECONDS)

    def _load(self, source: str) -> Reading:
        errand = Errand("trainers.engine.plugins:scan", (source,))
        try:
            files, publications = run_errand(errand, source, IMPORT_SECONDS, self._closed)
        except JobError as error:
            return Reading(error=str(error))
        with self._backend.database.write() as session:
            since = publish(session, publications)
        descriptors = {each.name: each for each in map(published_descriptor, publications)}
        return Reading(descriptors, files, since)

    def _note(self, source: str, reading: Reading) -> None:
        with self._read:
            self._readings[source] = reading
            if error := self._usable()[source].error:
                log.error("cannot load the plugin %s: %s", source, error)
            else:
                log.info("loaded %s from %s", ", ".join(reading.descriptors), source)
            self._read.notify_all()
        self._on_change()


def _neighbours(source: str) -> Iterable[str]:
    """The fault of a broken file may lie in one that it imports."""
    return map(str, Path(source).parent.glob("*.py")) if source.startswith("/") else ()


def _stamps(files: Iterable[str]) -> dict[str, tuple[int, int] | None]:
    stamps: dict[str, tuple[int, int] | None] = dict.fromkeys(files)
    for file in stamps:
        with suppress(OSError):
            status = os.stat(file)
            stamps[file] = status.st_size, status.st_ctime_ns
    return stamps


def sample_folder(
    backend: Backend, descriptor: Descriptor, give_up: threading.Event
) -> AbstractContextManager[Path]:
    """A plugin's sample data, generated once for each version on each machine."""

    def build(folder: Path) -> None:
        errand = Errand(
            "trainers.engine.plugins:write_sample", (descriptor, folder, descriptor.sample_size)
        )
        try:
            run_errand(errand, descriptor.name, backend.settings.stall_seconds, give_up)
        except BrokenPlugin:
            raise
        except JobError as error:
            raise JobError(error.code, f"cannot generate the sample data: {error}") from None

    return backend.cache.entry(f"sample-{descriptor.name}-{descriptor.version}", build)
