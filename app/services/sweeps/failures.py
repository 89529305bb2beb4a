"""Seeing early that a sweep can come to nothing."""

from collections import Counter

from app.schemas.jobs import Failure
from app.services.sweeps.space import SEED, values_of
from app.tables import Job, Sweep, Trial
from trainers.config import Timeline
from trainers.strict import suggest

#: Failures with no success beside them that end a sweep: of one message, or of any.
ALIKE, UNLIKE = 3, 12
#: These say more of a trial's values than of the sweep.
OWN_FAULTS = "diverged", "out_of_memory", "refused"


def find_failure(sweep: Sweep) -> Failure | None:
    jobs = [job for trial in sweep.trials if (job := trial.open_job)]
    failed = [trial for trial in sweep.trials if trial.error]
    errors = [Failure.model_validate(trial.error) for trial in failed]
    if lost := next((error for error in errors if error.code == "weights_failed"), None):
        return lost
    if any(sweep.metric in job.latest for job in jobs) or any(
        trial.value is not None and not trial.error for trial in sweep.trials
    ):
        return None
    for trial in sweep.trials:
        job = trial.job if trial.outcome in (None, "succeeded") else None
        if job and sweep.metric not in job.latest and _is_due(sweep.metric, job):
            return _unknown_metric(sweep.metric, trial, job)
    alike = len({e.message for e in errors}) == 1 and errors[0].code not in OWN_FAULTS
    if len(failed) < (ALIKE if alike else UNLIKE) or any(job.latest for job in jobs):
        return None
    return None if _has_a_suspect(sweep, failed) else no_result(sweep)


def _is_due(metric: str, job: Job) -> bool:
    if job.status == "succeeded":
        return True
    progress = job.progress
    if job.kind != "train" or metric.startswith("test/") or not progress.get("total_steps"):
        return False
    interval = job.config["evaluate_every" if metric.startswith("validation/") else "log_every"]
    timeline = Timeline(progress["steps_per_epoch"], progress["total_steps"])
    return bool(progress["step"] > timeline.steps(interval))


def _unknown_metric(metric: str, trial: Trial, job: Job) -> Failure:
    split = metric.partition("/")[0]
    if siblings := [name for name in job.latest if name.startswith(f"{split}/")]:
        hint = suggest(metric, siblings)
    else:
        fix = "; set config.validation_share above 0" * (split == "validation")
        hint = f"it has no {split} data{fix}"
    return Failure(code="unknown_metric", message=f"trial {trial.number} gave no {metric}; {hint}")


def _has_a_suspect(sweep: Sweep, failed: list[Trial]) -> bool:
    """Whether they all share a value that other trials will not have, as a grid's first do."""
    return any(
        key != SEED
        and len(values_of(dimension) or ()) > 1
        and all(trial.params[key] == failed[0].params[key] for trial in failed)
        for key, dimension in sweep.space.items()
    )


def no_result(sweep: Sweep) -> Failure | None:
    """Why no trial has a value. None if users stopped them all."""
    failed = [(t.number, Failure.model_validate(t.error)) for t in sweep.trials if t.error]
    if failed:
        ((code, _),) = Counter(error.code for _, error in failed).most_common(1)
        number, error = next(each for each in failed if each[1].code == code)
        told = (
            f"{len(failed)} of {len(sweep.trials)} trials failed; trial {number}: {error.message}"
        )
        return Failure(code=code, message=told)
    if any(trial.outcome == "succeeded" for trial in sweep.trials):
        return Failure(code="diverged", message=f"{sweep.metric} is not finite in any trial")
    return None if sweep.trials else Failure(code="refused", message="the config took no values")
