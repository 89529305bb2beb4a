"""Reading sweeps: the list, the trials, and a grid's table."""

import csv
import io
import json
import statistics
from collections import defaultdict
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from app.schemas.common import Page
from app.schemas.jobs import Label
from app.schemas.sweeps import GridRow, Spread, SweepSummary, SweepView, TrialView
from app.services.sweeps.figures import best_trial, figures_of, is_score
from app.services.sweeps.space import SEED
from app.spreadsheets import inert
from app.tables import Job, Sweep, SweepStatus, Trial


class SweepFilter(BaseModel):
    status: list[SweepStatus] = Field([], description="Any of these.")
    owner: Label | None = Field(None, description="Only this owner's.")
    cursor: int | None = Field(None, ge=0, lt=2**31, description="An earlier answer's `next`.")
    limit: int = Field(50, ge=1, le=200, description="The most on one page.")


def list_sweeps(session: Session, wanted: SweepFilter) -> Page[SweepSummary]:
    briefly = selectinload(Sweep.trials).load_only(Trial.job_id, Trial.outcome, Trial.value)
    query = select(Sweep).options(briefly).order_by(Sweep.number.desc())
    if wanted.status:
        query = query.where(Sweep.status.in_(wanted.status))
    if wanted.owner:
        query = query.where(Sweep.owner == wanted.owner)
    if wanted.cursor is not None:
        query = query.where(Sweep.number < wanted.cursor)
    sweeps = session.scalars(query.limit(wanted.limit + 1)).all()
    page = sweeps[: wanted.limit]
    following = str(page[-1].number) if sweeps != page else None
    return Page(items=list(map(_summarise, page)), next=following)


def _summarise(sweep: Sweep) -> SweepSummary:
    summary = SweepSummary.model_validate(sweep)
    summary.ended_trials = sum(bool(trial.outcome or not trial.job_id) for trial in sweep.trials)
    if best := best_trial(sweep):
        summary.best, summary.best_value = best.job_id, best.value
    return summary


def is_busy(session: Session, sweep_id: str) -> bool:
    """It runs, or the trials that it stopped are still saving."""
    stopping = select(Trial).join(Job).where(Trial.sweep_id == sweep_id, Job.stopping.is_not(None))
    busy = (Sweep.status == "running") | stopping.exists()
    return bool(session.scalar(select(busy).where(Sweep.id == sweep_id)))


def view_sweep(sweep: Sweep) -> SweepView:
    trials = [
        TrialView.model_validate(
            vars(trial)
            | (figures_of(job, sweep.metric) if (job := trial.open_job) else {})
            | {"job": trial.job_id, "status": trial.status}
        )
        for trial in sweep.trials
    ]
    table = _table(sweep) if sweep.sampler == "grid" else None
    return SweepView(**dict(_summarise(sweep)), trials=trials, table=table)


def _table(sweep: Sweep) -> list[GridRow]:
    alike = defaultdict(list)
    for trial in sweep.trials:
        alike[json.dumps({k: v for k, v in trial.params.items() if k != SEED})].append(trial)
    rows = [
        GridRow(
            params=json.loads(params),
            trials=[trial.number for trial in trials],
            scores=_spreads(trials, sweep.metric),
        )
        for params, trials in alike.items()
    ]
    scored = [row for row in rows if sweep.metric in row.scores]
    scored.sort(key=lambda row: -sweep.sign * row.scores[sweep.metric].mean)
    return scored + [row for row in rows if sweep.metric not in row.scores]


def _spreads(trials: list[Trial], metric: str) -> dict[str, Spread]:
    found = defaultdict(list)
    for trial in trials:
        scores = {name: value for name, value in (trial.result or {}).items() if is_score(name)}
        for name, value in ({metric: trial.value} | scores).items():
            if trial.outcome == "succeeded" and isinstance(value, int | float):
                found[name].append(value)
    return {
        name: Spread(
            mean=statistics.fmean(values),
            std=statistics.stdev(values) if len(values) > 1 else None,
            count=len(values),
        )
        for name, values in found.items()
    }


def as_csv(sweep: SweepView) -> str:
    """A grid's table, or else the trials."""
    rows: list[list[Any]]
    if sweep.table is None:
        rows = [["trial", "job", "status", *sweep.space, sweep.metric, "step"]]
        rows += [
            [each.number, each.job, each.status, *each.params.values(), each.value, each.step]
            for each in sweep.trials
        ]
    else:
        names = dict.fromkeys([sweep.metric, *(name for r in sweep.table for name in r.scores)])
        columns = [(name, part) for name in names for part in Spread.model_fields]
        rows = [[*(key for key in sweep.space if key != SEED), *map(" ".join, columns)]]
        rows += [
            [*row.params.values(), *(getattr(row.scores.get(n), part, None) for n, part in columns)]
            for row in sweep.table
        ]
    out = io.StringIO()
    csv.writer(out).writerows(map(_cell, row) for row in rows)
    return out.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return inert(value)
    text = None if value is None else json.dumps(value, ensure_ascii=False)
    return inert(text) if text and isinstance(value, list | dict) else text
