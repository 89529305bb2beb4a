"""Stopping weak trials: successive halving, on pauses and exact resumes.

Trials race in heats. Each waits at a rung until all of its heat are there, and then the better
ones go on. So the steps spent are known in advance, and who goes on depends neither on the order
of arrival nor on when we look. Pruners that cannot pause must let every early leader finish.
"""

import math
from itertools import groupby

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.errors import Problem
from app.schemas.jobs import Failure, ResumeRequest
from app.services import control
from app.services.access import SERVERS_OWN
from app.services.metrics import read_metrics
from app.services.status import set_status
from app.services.sweeps.control import caller_of
from app.tables import Job, Point, Series, Standing, Sweep, Trial

#: At this share of their own length, one in so many trials goes on.
RUNGS = (0.1, 2), (0.3, 3)
#: The fewest trials in a heat, if the sweep has that many.
HEAT = 12
#: Intervals are rounded to whole steps, so a validation can come just before its rung.
NEARLY = 0.97
#: Early on, a score such as accuracy is often 0 for all.
TIE_BREAKER = "validation/loss"


def judge(session: Session, sweep: Sweep) -> None:
    """Note who has reached a rung, decide the full ones, and pause those that have to wait."""
    heats = max(1, sweep.total_trials // HEAT)

    def heat_of(number: int) -> int:
        return (number - 1) * heats // sweep.total_trials

    for heat, members in groupby(sweep.trials, lambda trial: heat_of(trial.number)):
        entered = [t for t in members if t.status not in ("failed", "cancelled", "deleted")]
        more_to_come = heat == heat_of(len(sweep.trials) + 1)
        for rung in range(len(RUNGS)):
            field = [trial for trial in entered if trial.passed >= rung]
            coming = [t for t in field if not _has_reached(session, sweep, t, rung)]
            if not more_to_come and not any(map(_is_under_way, coming)):
                _decide(session, [trial for trial in field if trial not in coming], rung)
    for trial in sweep.trials:
        if len(trial.marks) > trial.passed and trial.status in ("queued", "running"):
            _halt(session, trial, "waiting")


def _is_under_way(trial: Trial) -> bool:
    """One that a user has paused holds nobody up. It is judged when it arrives."""
    return trial.status in ("queued", "running", "waiting")


def _has_reached(session: Session, sweep: Sweep, trial: Trial, rung: int) -> bool:
    if len(trial.marks) == rung and trial.job:
        mark = _mark(session, sweep, trial.job, RUNGS[rung][0])
        trial.marks = trial.marks if mark is None else [*trial.marks, mark]
    return len(trial.marks) > rung


def _mark(session: Session, sweep: Sweep, job: Job, share: float) -> list[float] | None:
    """Its best up to the first point at that share. Greater is better, and NaN is the empty one."""
    if not (total := job.progress.get("total_steps")):
        return None
    until = session.scalar(
        select(func.min(Point.step))
        .join(Series)
        .where(Series.job_id == job.id, Series.name == sweep.metric)
        .where(Point.step >= int(NEARLY * share * total))
    )
    if until is None and job.status != "succeeded":  # `patience` can end it sooner.
        return None
    names = (
        [sweep.metric, TIE_BREAKER] if sweep.metric.startswith("validation/") else [sweep.metric]
    )
    found = read_metrics(session, job, names, -1, 0, until or total).series
    points = {name: dict(zip(s.steps, s.values, strict=True)) for name, s in found.items()}
    marks = [
        [sweep.sign * value, -(points.get(TIE_BREAKER, {}).get(step) or 0)]
        for step, value in points.get(sweep.metric, {}).items()
        if value is not None
    ]
    return max(marks, default=[])


def _decide(session: Session, field: list[Trial], rung: int) -> None:
    places = math.ceil(len(field) / RUNGS[rung][1])
    for place, trial in enumerate(sorted(field, key=lambda t: t.marks[rung], reverse=True)):
        if trial.passed == rung and place < places and trial.outcome != "pruned":
            trial.passed += 1
        elif trial.passed == rung:
            _halt(session, trial, "pruned")


def _halt(session: Session, trial: Trial, standing: Standing) -> None:
    job = trial.open_job
    if job is None or trial.spared or job.standing == standing:
        return
    stopped_by_user = job.stopping == "cancel" or (job.stopping and standing == "waiting")
    all_but_done = job.status == "running" and job.progress["step"] >= job.progress["total_steps"]
    if not (stopped_by_user or all_but_done):
        job.standing = standing
        session.flush()
        control.stop(session, SERVERS_OWN, job.id, "pause" if standing == "waiting" else "cancel")


def resume_passed(session: Session, sweep: Sweep, room: int) -> None:
    passed = [t for t in sweep.trials if t.status == "waiting" and t.passed == len(t.marks)]
    for job in [trial.job for trial in passed if trial.job][:room]:
        job.standing = None
        session.flush()
        try:
            control.resume(session, caller_of(sweep), job.id, ResumeRequest())
        except Problem as problem:
            set_status(session, job, "failed", error=Failure(code="refused", message=str(problem)))
