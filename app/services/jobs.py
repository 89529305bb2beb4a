"""Reading and labelling jobs."""

from collections.abc import Sequence

from pydantic import BaseModel, Field
from sqlalchemy import or_, select
from sqlalchemy.orm import Session, selectinload

from app.schemas.common import Page
from app.schemas.jobs import JobChanges, JobView, Label
from app.services.access import Caller
from app.services.fleet import Fleet
from app.services.status import get_job
from app.tables import Job, Status, Tag


class JobFilter(BaseModel):
    status: list[Status] = Field([], description="Any of these.")
    trainer: Label | None = None
    tag: list[Label] = Field([], max_length=50, description="All of these.")
    owner: Label | None = None
    q: Label | None = Field(None, description="Part of the id, name or dataset, in any case.")
    cursor: int | None = Field(None, ge=0, lt=2**31, description="An earlier answer's `next`.")
    limit: int = Field(50, ge=1, le=1000)


def view_jobs(session: Session, jobs: Sequence[Job]) -> list[JobView]:
    views = [JobView.model_validate(job) for job in jobs]
    if any(job.status == "queued" for job in jobs):
        fleet = Fleet(session)
        for job, view in zip(jobs, views, strict=True):
            view.waiting_for = fleet.explain_wait(job) if job.status == "queued" else None
    return views


def view_job(session: Session, job: Job) -> JobView:
    return view_jobs(session, [job])[0]


def list_jobs(session: Session, wanted: JobFilter) -> Page[JobView]:
    """Newest first."""
    query = select(Job).options(*map(selectinload, (Job.attempts, Job.tag_rows, Job.needs)))
    if wanted.status:
        query = query.where(Job.status.in_(wanted.status))
    if wanted.trainer:
        query = query.where(Job.trainer == wanted.trainer)
    if wanted.owner:
        query = query.where(Job.owner == wanted.owner)
    for tag in wanted.tag:
        query = query.where(Job.id.in_(select(Tag.job_id).where(Tag.tag == tag)))
    if wanted.q:
        searched = Job.id, Job.name, Job.dataset
        query = query.where(or_(*(each.icontains(wanted.q, autoescape=True) for each in searched)))
    if wanted.cursor is not None:
        query = query.where(Job.number < wanted.cursor)
    jobs = session.scalars(query.order_by(Job.number.desc()).limit(wanted.limit + 1)).all()
    page = jobs[: wanted.limit]
    return Page(items=view_jobs(session, page), next=str(page[-1].number) if jobs != page else None)


def change_job(session: Session, caller: Caller, job_id: str, changes: JobChanges) -> Job:
    job = get_job(session, job_id, lock=True)
    caller.require_own(job)
    if "priority" in changes.model_fields_set and changes.priority > job.priority:
        caller.require_priority(changes.priority)
    for field, value in changes.model_dump(exclude_unset=True).items():
        setattr(job, field, value)
    return job
