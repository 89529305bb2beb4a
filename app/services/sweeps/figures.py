"""What a trial has achieved, and which one is the best."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.tables import FINAL, Job, Json, Sweep, Trial


def figures_of(job: Job, metric: str) -> Json:
    """Scores are the best checkpoint's. Other series, such as `train/loss`, give their last."""
    value = ((job.result or {}) if is_score(metric) else job.latest).get(metric)
    return {
        "value": value if isinstance(value, int | float) else None,
        "result": job.result,
        "error": job.error,
        "step": job.progress.get("step", 0),
        "total_steps": job.progress.get("total_steps"),
    }


def is_score(name: str) -> bool:
    return name.startswith(("validation/", "test/"))


def note_status(session: Session, job: Job) -> None:
    """For a trial's job, whose status has just changed."""
    found = session.execute(select(Trial, Sweep.metric).join(Sweep).where(Trial.job_id == job.id))
    if not (row := found.first()):  # The job is being queued, and its trial comes next.
        return
    trial, metric = row
    if (job.standing, job.status) not in (("waiting", "paused"), ("pruned", "cancelled")):
        trial.spared |= bool(job.standing) and job.status == "queued"
        job.standing = None
    trial.outcome = (job.standing or job.status) if job.status in FINAL else None
    for name, figure in figures_of(job, metric).items():
        setattr(trial, name, figure)


def best_trial(sweep: Sweep) -> Trial | None:
    """Of those that ran to their end. Until there is one, of those that were stopped."""
    return max(
        (t for t in sweep.trials if t.job_id and t.value is not None and t.outcome != "failed"),
        key=lambda trial: (trial.outcome == "succeeded", sweep.sign * (trial.value or 0)),
        default=None,
    )
