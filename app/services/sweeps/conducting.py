"""Taking a running sweep one move further. Any server may, at any time, and may die in it."""

from collections import defaultdict
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.backend import Backend
from app.errors import Problem
from app.schemas.jobs import Failure
from app.services.resolution import resolve
from app.services.submission import enqueue
from app.services.sweeps import halving
from app.services.sweeps.control import caller_of, end_sweep, get_sweep
from app.services.sweeps.failures import find_failure, no_result
from app.services.sweeps.sampling import candidates
from app.services.sweeps.space import request_for
from app.tables import Job, Json, Series, Sweep, Trial


def read_pulses(session: Session) -> dict[str, list[Any]]:
    """For each running sweep, something that changes whenever there may be a move to make."""
    news = func.coalesce(Series.count, -Job.event_count)
    rows = session.execute(
        select(Sweep.id, Trial.number, Job.status, news)
        .outerjoin(Trial, (Trial.sweep_id == Sweep.id) & Trial.outcome.is_(None))
        .outerjoin(Job, Job.id == Trial.job_id)
        .outerjoin(Series, (Series.job_id == Job.id) & (Series.name == Sweep.metric))
        .where(Sweep.status == "running")
        .order_by(Sweep.number, Trial.number)
    )
    pulses = defaultdict(list)
    for sweep_id, *pulse in rows:
        pulses[sweep_id].append(pulse)
    return pulses


def advance(backend: Backend, sweep_id: str) -> bool:
    """Returns whether another move may be due at once."""
    with backend.database.write() as session:
        sweep = get_sweep(session, sweep_id, lock=True)
        if sweep.status == "running":
            _review(session, sweep)
        if not _wants_a_trial(sweep):
            return False
    # Sampling and reading the dataset take a while, so they hold no lock.
    params, job = _choose(backend, sweep)
    with backend.database.write() as session:
        current = get_sweep(session, sweep_id, lock=True)
        if len(current.trials) != len(sweep.trials) or not _wants_a_trial(current):
            return True
        try:
            _add_trial(session, current, params, job)
        except Problem as problem:
            if any(trial.status in ("queued", "running") for trial in current.trials):
                return False  # They need not suffer for it, and it may have passed by their end.
            message = f"the next trial was refused: {problem}"
            end_sweep(session, current, "failed", Failure(code="refused", message=message))
    return True


def _room(sweep: Sweep) -> int:
    return max(0, sweep.parallel - sum(t.status in ("queued", "running") for t in sweep.trials))


def _wants_a_trial(sweep: Sweep) -> bool:
    return sweep.status == "running" and len(sweep.trials) < sweep.total_trials and _room(sweep) > 0


def _review(session: Session, sweep: Sweep) -> None:
    if failure := find_failure(sweep):
        return end_sweep(session, sweep, "failed", failure)
    if sweep.prune:
        halving.judge(session, sweep)
        halving.resume_passed(session, sweep, _room(sweep))
    if len(sweep.trials) < sweep.total_trials or any(trial.open_job for trial in sweep.trials):
        return
    if any(t.value is not None and t.outcome in ("succeeded", "pruned") for t in sweep.trials):
        end_sweep(session, sweep, "succeeded")
    elif failure := no_result(sweep):
        end_sweep(session, sweep, "failed", failure)
    else:
        end_sweep(session, sweep, "cancelled")


def _choose(backend: Backend, sweep: Sweep) -> tuple[Json, Job | Problem | None]:
    """The next values with their job, or with its refusal. None if the space is used up."""
    for params in candidates(sweep):
        try:
            request = request_for(sweep.job, params)
            return params, resolve(backend, request, caller_of(sweep), continuing=True)
        except Problem as problem:
            if sweep.sampler == "grid" or not _is_about_config(problem):
                return params, problem
    return {}, None


def _is_about_config(problem: Problem) -> bool:
    return any(error["path"].startswith("config") for error in problem.errors)


def _add_trial(session: Session, sweep: Sweep, params: Json, job: Job | Problem | None) -> None:
    number = len(sweep.trials) + 1
    if job is None:
        sweep.total_trials = number - 1
    elif isinstance(job, Job):
        job.name = f"{(sweep.name or sweep.id)[:190]}-{number}"
        job.request_digest = sweep.request_digest
        job.sweep = sweep.id
        enqueue(session, job)
        sweep.trials.append(Trial(number=number, params=params, job=job))
    elif _is_about_config(job):
        error = Failure(code="refused", message=str(job)).model_dump()
        sweep.trials.append(Trial(number=number, params=params, outcome="failed", error=error))
    else:
        raise job
