"""Reading and labelling jobs."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from app.schemas.jobs import JobChanges, JobView
from app.services.access import Caller
from app.services.fleet import Fleet
from app.services.results import find_best
from app.services.status import get_job
from app.services.trainers import find_descriptor
from app.tables import Job


def view_jobs(session: Session, jobs: Sequence[Job]) -> list[JobView]:
    views = [JobView.model_validate(job) for job in jobs]
    descriptors = {name: find_descriptor(session, name) for name in {job.trainer for job in jobs}}
    for job, view in zip(jobs, views, strict=True):
        view.best = find_best(job, descriptors[job.trainer])
    if any(job.status == "queued" for job in jobs):
        fleet = Fleet(session)
        for job, view in zip(jobs, views, strict=True):
            view.waiting_for = fleet.explain_wait(job) if job.status == "queued" else None
    return views


def view_job(session: Session, job: Job) -> JobView:
    return view_jobs(session, [job])[0]


def change_job(session: Session, caller: Caller, job_id: str, changes: JobChanges) -> Job:
    job = get_job(session, job_id, lock=True)
    caller.require_own(job)
    if "priority" in changes.model_fields_set and changes.priority > job.priority:
        caller.require_priority(changes.priority)
    for field, value in changes.model_dump(exclude_unset=True).items():
        setattr(job, field, value)
    return job
