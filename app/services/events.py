"""A job's numbered history, as the event stream tells it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.database import insert_rows
from app.schemas.events import EventData, NoticeEvent, ProgressEvent
from app.tables import Event, Job
from trainers.config import MAX_STEPS

PAGE = 2000
#: The step of events that come with success: going back to any checkpoint drops them.
AT_THE_END = MAX_STEPS + 1


def add_events(
    session: Session, job: Job, kind: type[EventData], events: Sequence[tuple[int | None, str]]
) -> None:
    """Each one's step, if going back before that should drop it, and its data as JSON."""
    job_id, name, first = job.id, kind.type, job.event_count + 1
    job.event_count += len(events)
    rows = [(job_id, number, name, *event) for number, event in enumerate(events, first)]
    insert_rows(session, Event, ("job_id", "id", "type", "step", "data"), rows)


def add_event(session: Session, job: Job, data: EventData, step: int | None = None) -> None:
    add_events(session, job, type(data), [(step, data.model_dump_json())])


def set_progress(session: Session, job: Job, progress: ProgressEvent) -> None:
    if job.progress_event:
        session.execute(delete(Event).where(Event.job_id == job.id, Event.id == job.progress_event))
    add_event(session, job, progress)
    job.progress, job.progress_event = progress.model_dump(), job.event_count


def list_notices(session: Session, job: Job) -> list[NoticeEvent]:
    """Each once, though every attempt may give it again."""
    notices = select(Event.data).where(Event.job_id == job.id, Event.type == NoticeEvent.type)
    newest = session.scalars(notices.order_by(Event.id.desc()).limit(PAGE)).all()
    return list(map(NoticeEvent.model_validate_json, dict.fromkeys(reversed(newest))))


@dataclass(frozen=True)
class Encoded:
    """The events after `after` up to `last`, ready to send."""

    after: int
    last: int
    content: bytes


def encode(name: str, data: str) -> str:
    return f"event: {name}\ndata: {data}\n\n"


def read_events(session: Session, job_id: str, after: int, until: int) -> Encoded:
    rows = session.execute(
        select(Event.id, Event.type, Event.data)
        .where(Event.job_id == job_id, Event.id > after, Event.id <= until)
        .order_by(Event.id)
        .limit(PAGE)
    ).all()
    content = "".join(f"id: {number}\n{encode(name, data)}" for number, name, data in rows)
    return Encoded(after, rows[-1].id if len(rows) == PAGE else until, content.encode())
