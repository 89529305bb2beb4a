"""A job's result, and the one score in it that stands for the job."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from app.schemas.jobs import Best
from app.services.trainers import find_descriptor
from app.tables import Job, Json, Listing
from trainers.descriptor import Descriptor


def find_best(job: Job, descriptor: Descriptor | None) -> Best | None:
    if not job.result or not descriptor:
        return None
    score = descriptor.headline or next(iter(descriptor.best))
    for name in f"validation/{score}", f"test/{score}":
        if isinstance(value := job.result.get(name), int | float):
            return Best(name=name, value=value, goal=descriptor.best[score])
    return None


def set_result(session: Session, job: Job, result: Json | None) -> None:
    job.result = result
    best = find_best(job, find_descriptor(session, job.trainer))
    goodness = best and (best.value if best.goal == "max" else -best.value)
    session.execute(update(Listing).where(Listing.number == job.number).values(goodness=goodness))
