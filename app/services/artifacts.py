"""A job's files. A path is only ever looked up among its rows, so none can lead elsewhere."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.errors import NotFound
from app.schemas.common import Page
from app.schemas.events import ArtifactEvent
from app.schemas.outputs import ArtifactView
from app.services.events import AT_THE_END, add_event
from app.tables import Artifact, Job


def add_artifact(session: Session, job: Job, artifact: Artifact) -> None:
    """A path that is there already gets the new content, without a second event."""
    known = session.get(Artifact, (job.id, artifact.path))
    session.merge(artifact)
    if not known:
        add_event(
            session,
            job,
            ArtifactEvent.model_validate(artifact),
            AT_THE_END if artifact.final else artifact.step,
        )


def get_artifact(session: Session, job: Job, path: str) -> Artifact:
    artifact = session.get(Artifact, (job.id, path))
    if artifact is None:
        raise NotFound(f"job {job.id} has no artifact {path!r}; see /jobs/{job.id}/artifacts")
    return artifact


def list_artifacts(
    session: Session,
    job: Job,
    cursor: str,
    limit: int,
    prefix: str = "",
    *,
    only_outputs: bool = False,
) -> Page[ArtifactView]:
    later = select(Artifact).where(Artifact.job_id == job.id, Artifact.path > cursor)
    later = later.where(func.substr(Artifact.path, 1, len(prefix)) == prefix)
    later = later.where(Artifact.final) if only_outputs else later
    rows = session.scalars(later.order_by(Artifact.path).limit(limit + 1)).all()
    items = [ArtifactView.model_validate(row) for row in rows[:limit]]
    return Page(items=items, next=items[-1].path if len(rows) > limit else None)
