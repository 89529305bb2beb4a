"""Reading and labelling jobs."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, case, func, or_, select
from sqlalchemy.orm import Session, selectinload

from app.schemas.common import Page
from app.schemas.jobs import Best, JobChanges, JobView, Label
from app.services.access import Caller
from app.services.fleet import Fleet
from app.services.status import get_job
from app.services.trainers import find_descriptor
from app.tables import Job, Status, Tag
from trainers.config import Kind
from trainers.descriptor import Descriptor

Sort = Literal[
    "created",
    "-created",
    "name",
    "-name",
    "status",
    "-status",
    "priority",
    "-priority",
    "best",
    "-best",
]


class JobFilter(BaseModel):
    status: list[Status] = Field([], description="Any of these.")
    kind: list[Kind] = Field([], description="Any of these.")
    trainer: Label | None = None
    tag: list[Label] = Field([], max_length=50, description="All of these.")
    owner: Label | None = None
    q: Label | None = Field(None, description="Part of the id, name or dataset, in any case.")
    sort: Sort = Field("-created", description="A minus puts the greatest, or the best, first.")
    cursor: int | None = Field(None, ge=0, lt=2**31, description="An earlier answer's `next`.")
    limit: int = Field(50, ge=1, le=1000)


def _headline(descriptor: Descriptor) -> tuple[list[str], Literal["max", "min"]]:
    """The names that a job's main score may have in its result, and its goal."""
    name = descriptor.headline or next(iter(descriptor.best))
    goal = descriptor.best[name]
    return [f"validation/{name}", f"test/{name}"], goal


def _best(job: JobView, descriptor: Descriptor | None) -> Best | None:
    assert descriptor
    names, goal = _headline(descriptor)
    for name in names:
        if isinstance(value := (job.result or {}).get(name), int | float):
            return Best(name=name, value=value, goal=goal)
    return None


def _goodness(session: Session) -> ColumnElement[Any]:
    by_trainer = {}
    for trainer in session.scalars(select(Job.trainer).distinct()).all() or ["reid"]:
        names, goal = _headline(find_descriptor(session, trainer))  # type: ignore[arg-type]
        score = func.coalesce(*(Job.result[name].as_float() for name in names))
        by_trainer[trainer] = score if goal == "max" else -score
    return case(by_trainer, value=Job.trainer)


ORDERS: dict[str, Any] = {
    "created": Job.number,
    "name": func.lower(Job.name),
    "status": Job.status,
    "priority": Job.priority,
}


def view_jobs(session: Session, jobs: Sequence[Job]) -> list[JobView]:
    views = [JobView.model_validate(job) for job in jobs]
    for view in views:
        view.best = _best(view, find_descriptor(session, view.trainer))
    if any(job.status == "queued" for job in jobs):
        fleet = Fleet(session)
        for job, view in zip(jobs, views, strict=True):
            view.waiting_for = fleet.explain_wait(job) if job.status == "queued" else None
    return views


def view_job(session: Session, job: Job) -> JobView:
    return view_jobs(session, [job])[0]


def list_jobs(session: Session, wanted: JobFilter) -> Page[JobView]:
    query = select(Job).options(*map(selectinload, (Job.attempts, Job.tag_rows, Job.needs)))
    if wanted.status:
        query = query.where(Job.status.in_(wanted.status))
    if wanted.kind:
        query = query.where(Job.kind.in_(wanted.kind))
    if wanted.trainer:
        query = query.where(Job.trainer == wanted.trainer)
    if wanted.owner:
        query = query.where(Job.owner == wanted.owner)
    for tag in wanted.tag:
        query = query.where(Job.id.in_(select(Tag.job_id).where(Tag.tag == tag)))
    if wanted.q:
        searched = Job.id, Job.name, Job.dataset
        query = query.where(or_(*(each.icontains(wanted.q, autoescape=True) for each in searched)))
    by_number = wanted.sort == "-created"  # So that jobs submitted meanwhile shift no page.
    if not by_number:
        by = wanted.sort.removeprefix("-")
        key = _goodness(session) if by == "best" else ORDERS[by]
        key = key.desc() if wanted.sort.startswith("-") else key.asc()
        query = query.order_by(key.nulls_last()).offset(wanted.cursor)
    elif wanted.cursor is not None:
        query = query.where(Job.number < wanted.cursor)
    jobs = session.scalars(query.order_by(Job.number.desc()).limit(wanted.limit + 1)).all()
    page, following = jobs[: wanted.limit], None
    if jobs != page:
        following = str(page[-1].number if by_number else (wanted.cursor or 0) + len(page))
    return Page(items=view_jobs(session, page), next=following)


def change_job(session: Session, caller: Caller, job_id: str, changes: JobChanges) -> Job:
    job = get_job(session, job_id, lock=True)
    caller.require_own(job)
    if "priority" in changes.model_fields_set and changes.priority > job.priority:
        caller.require_priority(changes.priority)
    for field, value in changes.model_dump(exclude_unset=True).items():
        setattr(job, field, value)
    return job
