"""Following jobs: one poller reads the database, and every open stream shares what it found."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from anyio import CancelScope, to_thread
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.database import UNAVAILABLE, Database
from app.errors import Problem
from app.schemas.events import EndEvent, EventData, LogEvent
from app.services.events import Encoded, encode, read_events
from app.services.logs import read_log
from app.services.status import get_job
from app.tables import FINAL, Job, Token

log = logging.getLogger(__name__)
T = TypeVar("T")

POLL_SECONDS = 0.04
PING, PING_SECONDS = ": ping\n\n", 15
RETRY_SECONDS = 0.5
#: Between looks for tokens that this server, or another, has revoked.
REVOCATION_SECONDS = 0.5
MAX_STREAMS_A_TOKEN = 2000
#: The most that macOS grants.
OPEN_FILES = 10_240


def allow_many_connections() -> None:
    """A process starts with room for 1,024 open files on Linux, and 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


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
        allow_many_connections()
        self._database = database
        self._feeds: dict[str, Feed] = {}
        #: The open streams, by the digest of their token; the server's own token has none.
        self._open: dict[str | None, set[CancelScope]] = {}
        self._wanted = asyncio.Event()
        self._closing = False

    def close(self) -> None:
        """End every stream, without an `end` event, so that clients come back."""
        self._closing = True
        self._wake_all()

    def _wake_all(self) -> None:
        for feed in self._feeds.values():
            feed.wake()

    def require_room(self, token: Token | None) -> None:
        if len(self._open.get(token.digest if token else None, ())) >= MAX_STREAMS_A_TOKEN:
            detail = f"a token can hold {MAX_STREAMS_A_TOKEN:,} streams and waits open; close some"
            raise Problem(429, "too_many_streams", detail)

    @contextmanager
    def opened_by(self, token: Token | None) -> Iterator[None]:
        """Count a stream or a wait against its token. Revoking that leaves the block early."""
        self.require_room(token)
        digest = token.digest if token else None
        scopes = self._open.setdefault(digest, set())
        with CancelScope() as scope:
            scopes.add(scope)
            try:
                yield
            finally:
                scopes.remove(scope)
                if not scopes:
                    del self._open[digest]

    async def poll(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for loop in self._keep_reading, self._keep_pinging, self._keep_closing_revoked:
                tasks.create_task(loop())

    async def _keep_pinging(self) -> None:
        """One timer for all: one for each wait would cost more than sending an event does."""
        while True:
            await asyncio.sleep(PING_SECONDS)
            self._wake_all()

    async def _keep_closing_revoked(self) -> None:
        while True:
            await asyncio.sleep(REVOCATION_SECONDS)
            if digests := set(filter(None, self._open)):
                for digest in await self._read(partial(_find_revoked, digests=digests)) or ():
                    for scope in self._open.get(digest, ()):
                        scope.cancel()

    async def _keep_reading(self) -> None:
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

    async def events(self, job: Job, after: int) -> AsyncIterator[str | bytes]:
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
                    yield _encode(seen.end)
                    return
                else:
                    await feed.changed.wait()
                    if feed.seen.event_count == cursor and not feed.seen.end and not self._closing:
                        yield PING

    async def log(self, job: Job, start: int, *, follow: bool) -> AsyncIterator[str]:
        """In pieces, which are empty while there is no news."""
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
                    yield ""

    async def log_events(self, job: Job, start: int) -> AsyncIterator[str]:
        """Unlike plain text, these have room for pings, and say where to go on after a cut."""
        start = min(start, job.log_size)
        with self._following(job) as feed:
            yield f"id: {start}\n{_encode(LogEvent(text=''))}"
            async for text in self.log(job, start, follow=True):
                start += len(text)
                yield f"id: {start}\n{_encode(LogEvent(text=text))}" if text else PING
            if feed.seen.end and not self._closing:
                yield _encode(feed.seen.end)

    async def wait_until_idle(self, job: Job, seconds: float) -> None:
        with self._following(job) as feed, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while feed.seen.status in ("queued", "running") and not self._closing:
                    await feed.changed.wait()


def _encode(event: EventData) -> str:
    return encode(event.type, event.model_dump_json())


def _find_revoked(session: Session, digests: set[str]) -> set[str]:
    return digests.difference(
        session.scalars(select(Token.digest).where(Token.digest.in_(digests)))
    )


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
