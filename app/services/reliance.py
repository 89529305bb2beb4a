"""Refusing to delete weights that a trained model only names, such as its text encoder."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import Conflict
from app.services.trainers import find_descriptor
from app.tables import Checkpoint, Job, Model, Need
from trainers.config import Kind


def refuse_if_relied_on(session: Session, name: str, code: str) -> None:
    """`name` is a model's or a job's. Models must still predict and be scored, jobs predict."""
    for model in session.scalars(select(Model).where(Model.name != name, ~Model.imported)):
        if key := _key_naming(session, name, model, "predict", "evaluate"):
            raise _refusal(code, f"the model {model.name!r}", name, key)
    names_it = ((Need.model == name) | (Need.source_id == name)) & (Need.field != "weights")
    trained = select(Checkpoint).where(Checkpoint.job_id == Job.id).exists()
    for job in session.scalars(select(Job).where(Job.needs.any(names_it), trained)):
        if key := _key_naming(session, name, job, "predict"):
            raise _refusal(code, f"job {job.id}", name, key)


def _key_naming(session: Session, name: str, user: Job | Model, *kinds: Kind) -> str | None:
    values = user.config or {}
    naming = {key: value for key, value in values.items() if str(value).partition("@")[0] == name}
    if not naming or not (descriptor := find_descriptor(session, user.trainer or "")):
        return None
    # Not validated, since a plugin's settings may have changed.
    config = descriptor.config.model_construct(**values)
    needed = {key for kind in kinds for key in config.references(kind, values)}
    return next((key for key in naming if key in needed), None)


def _refusal(code: str, user: str, name: str, key: str) -> Conflict:
    return Conflict(
        code,
        f"{user} has {name!r} as its config.{key}, and its weights do not hold it; "
        f"delete {user} first",
    )
