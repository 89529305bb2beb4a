"""A job's numbered history, as the event stream tells it."""

from dataclasses import dataclass

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.schemas.events import EventData, ProgressEvent
from app.tables import Event, Job

PAGE = 2000


def add_event(session: Session, job: Job, data: EventData, step: int | None = None) -> None:
    job.event_count += 1
    session.add(
        Event(
            job_id=job.id,
            id=job.event_count,
            type=data.type,
            step=step,
            data=data.model_dump_json(),
        )
    )


def set_progress(session: Session, job: Job, progress: ProgressEvent) -> None:
    if job.progress_event:
        session.execute(delete(Event).where(Event.job_id == job.id, Event.id == job.progress_event))
    add_event(session, job, progress)
    job.progress, job.progress_event = progress.model_dump(), job.event_count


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
