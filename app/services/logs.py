"""A job's log. It lives in the database, where any server can follow it as it grows."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.tables import Job, LogChunk

PAGE = 200


def add_log(session: Session, job: Job, text: str) -> None:
    if text:
        job.log_size += len(text)
        # PostgreSQL refuses NUL in text.
        session.add(LogChunk(job_id=job.id, end=job.log_size, text=text.replace("\0", "\ufffd")))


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
