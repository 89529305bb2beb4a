"""A job's log. It lives in the database, where any server can follow it as it grows."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.schemas.events import NoticeEvent
from app.services.events import add_event
from app.tables import Job, LogChunk

MAX_CHARACTERS = 100_000_000
CHUNK_CHARACTERS = 2**14
PAGE = 200


def add_log(session: Session, job: Job, text: str) -> None:
    for start in range(0, len(text), CHUNK_CHARACTERS):
        # PostgreSQL refuses NUL in text.
        chunk = text[start : start + CHUNK_CHARACTERS].replace("\0", "\ufffd")
        job.log_size += len(chunk)
        session.add(LogChunk(job_id=job.id, end=job.log_size, text=chunk))


def add_output(session: Session, job: Job, text: str) -> None:
    """What the job printed. A full log does not stop it, and still gets each attempt's end."""
    room = MAX_CHARACTERS - job.log_size
    if len(text) < room:
        add_log(session, job, text)
    elif room > 0:
        message = f"the log is full at {MAX_CHARACTERS:,} characters; later output is not kept"
        add_log(session, job, f"{text[:room]}\n{message}\n")
        add_event(session, job, NoticeEvent(message=message))


def read_log(session: Session, job_id: str, start: int) -> str:
    """A page of the log from character `start` on; empty at its end."""
    chunks = session.execute(
        select(LogChunk.end, LogChunk.text)
        .where(LogChunk.job_id == job_id, LogChunk.end > start)
        .order_by(LogChunk.end)
        .limit(PAGE)
    ).all()
    return "".join(chunk.text for chunk in chunks)[start - chunks[-1].end :] if chunks else ""


def start_of_tail(session: Session, job: Job, lines: int) -> int:
    """Where the last `lines` lines begin."""
    if not lines:
        return job.log_size
    newest_first = select(LogChunk).where(LogChunk.job_id == job.id).order_by(LogChunk.end.desc())
    with session.scalars(newest_first.execution_options(yield_per=PAGE)) as chunks:
        for chunk in chunks:
            # The log's last character ends a line, or belongs to one; it never begins one.
            at = len(chunk.text) - (chunk.end == job.log_size)
            while (at := chunk.text.rfind("\n", 0, at)) >= 0:
                lines -= 1
                if not lines:
                    return chunk.end - len(chunk.text) + at + 1
    return 0
