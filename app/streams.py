"""Following jobs: one poller reads the database, and every open stream shares what it found."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from anyio import to_thread
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.database import UNAVAILABLE, Database
from app.schemas.events import EndEvent
from app.services.events import Encoded, encode, read_events
from app.services.logs import read_log
from app.services.status import get_job
from app.tables import FINAL, Job

log = logging.getLogger(__name__)
T = TypeVar("T")

POLL_SECONDS = 0.04
PING_SECONDS = 15
RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Seen:
    """A job at one moment. Both counts only grow, and every change of status is an event."""

    event_count: int
    log_size: int
    status: str
    end: EndEvent | None

    @classmethod
    def of(cls, job: Job) -> "Seen":
        end = EndEvent.model_validate(job) if job.status in FINAL else None
        return cls(job.event_count, job.log_size, job.status, end)


@dataclass
class Feed:
    seen: Seen
    followers: int = 0
    #: The newest events. A follower that has kept up takes them from here.
    recent: Encoded | None = None
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def update(self, seen: Seen) -> None:
        if (seen.event_count, seen.log_size) >= (self.seen.event_count, self.seen.log_size):
            self.seen = seen
            self.wake()

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


class Streams:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._feeds: dict[str, Feed] = {}
        self._wanted = asyncio.Event()
        self._closing = False

    def close(self) -> None:
        """End every stream, without an `end` event, so that clients come back."""
        self._closing = True
        for feed in self._feeds.values():
            feed.wake()

    async def poll(self) -> None:
        while await self._wanted.wait():
            await asyncio.sleep(POLL_SECONDS)
            feeds = dict(self._feeds)
            before = {job_id: feed.seen for job_id, feed in feeds.items()}
            changes = await self._read(partial(_find_changes, before=before)) or {}
            for job_id, (seen, recent) in changes.items():
                feeds[job_id].recent = recent
                feeds[job_id].update(seen)
            if not self._feeds:
                self._wanted.clear()

    async def _read(self, function: Callable[[Session], T]) -> T | None:
        """None, after a pause, while the database is away."""

        def read() -> T:
            with self._database.read() as session:
                return function(session)

        try:
            return await to_thread.run_sync(read)
        except Exception as error:
            if not isinstance(error, UNAVAILABLE):
                log.exception("cannot read for the event streams")
            await asyncio.sleep(RETRY_SECONDS)
            return None

    @contextmanager
    def _following(self, job: Job) -> Iterator[Feed]:
        seen = Seen.of(job)
        feed = self._feeds.setdefault(job.id, Feed(seen))
        if feed.seen != seen:
            feed.update(seen)
        feed.followers += 1
        self._wanted.set()
        try:
            yield feed
        finally:
            feed.followers -= 1
            if not feed.followers:
                del self._feeds[job.id]

    async def events(self, job: Job, after: int) -> AsyncIterator[bytes]:
        cursor = min(after, job.event_count)
        with self._following(job) as feed:
            while not self._closing:
                seen, batch = feed.seen, feed.recent
                if cursor < seen.event_count:
                    if batch is None or batch.after != cursor:
                        batch = await self._read(
                            partial(
                                read_events, job_id=job.id, after=cursor, until=seen.event_count
                            )
                        )
                    if batch:
                        cursor = batch.last
                        yield batch.content
                elif seen.end:
                    yield encode(seen.end.type, seen.end.model_dump_json()).encode()
                    return
                elif not await _changes_within(feed, PING_SECONDS):
                    yield b": ping\n\n"

    async def log(self, job: Job, start: int, *, follow: bool) -> AsyncIterator[str]:
        with self._following(job) as feed:
            while not self._closing:
                if start < (feed.seen if follow else job).log_size:
                    text = await self._read(partial(read_log, job_id=job.id, start=start))
                    if text == "":
                        return
                    start += len(text or "")
                    yield text or ""
                elif feed.seen.end or not follow:
                    return
                else:
                    await feed.changed.wait()

    async def wait_until_idle(self, job: Job, seconds: float) -> None:
        with self._following(job) as feed, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while feed.seen.status in ("queued", "running") and not self._closing:
                    await feed.changed.wait()


async def _changes_within(feed: Feed, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await feed.changed.wait()
    return False


def _find_changes(
    session: Session, before: dict[str, Seen]
) -> dict[str, tuple[Seen, Encoded | None]]:
    counts = select(Job.id, Job.event_count, Job.log_size).where(Job.id.in_(before))
    current = {job_id: (events, size) for job_id, events, size in session.execute(counts)}
    changes: dict[str, tuple[Seen, Encoded | None]] = {}
    for job_id, seen in before.items():
        if job_id not in current:
            changes[job_id] = replace(seen, status="deleted", end=EndEvent(status="deleted")), None
        elif current[job_id] != (seen.event_count, seen.log_size):
            job = get_job(session, job_id)
            recent = read_events(session, job_id, seen.event_count, job.event_count)
            changes[job_id] = Seen.of(job), recent if recent.last > recent.after else None
    return changes
