"""Series of points: appended in step order, read at any resolution with their spikes kept."""

import csv
import io
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from operator import itemgetter

from pydantic_core import to_json
from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session

from app.database import insert_rows
from app.schemas.events import MetricsEvent, NoticeEvent
from app.schemas.outputs import MetricsView, SeriesView
from app.services.events import AT_THE_END, add_event, add_events
from app.spreadsheets import inert
from app.tables import Extreme, Job, Point, Reading, Series
from trainers.config import MAX_STEPS
from trainers.protocol import Metrics

BLOCK = 256
MAX_SERIES = 2000
COLUMNS = "series_id", "step", "value", "time"

#: step, value, time
Row = tuple[int, float | None, float]


def add_metrics(
    session: Session, job: Job, reports: Sequence[Metrics], *, final: bool = False
) -> None:
    known = _make_series(session, job, dict.fromkeys(n for each in reports for n in each.values))
    by_name: dict[str, list[Row]] = defaultdict(list)
    events = []
    for report in reports:
        step, time, values = report.step, float(report.time), {}
        for name, number in report.values.items():
            if name in known:
                value = values[name] = float(number) if math.isfinite(number) else None
                by_name[name].append((step, value, time))
        # A MetricsEvent, which would take longer to build than the points take to store.
        data = to_json({"step": step, "time": time, "values": values}).decode()
        events.append((AT_THE_END if final else step, data))
    add_events(session, job, MetricsEvent, events)
    job.latest = job.latest | {name: rows[-1][1] for name, rows in by_name.items()}
    ids = {name: known[name].id for name in by_name}
    points = [(ids[name], *row) for name, rows in by_name.items() for row in rows]
    insert_rows(session, Point, COLUMNS, points)
    for name, rows in by_name.items():
        _summarise(session, known[name], rows)


def _make_series(session: Session, job: Job, names: Iterable[str]) -> dict[str, Series]:
    """All of the job's, by name, with as many new ones as there is room for."""
    known = {series.name: series for series in _series_of(session, job.id)}
    wanted = (name for name in names if name not in known)
    room = max(0, MAX_SERIES - len(known))
    if new := {name: Series(job_id=job.id, name=name) for name in islice(wanted, room)}:
        session.add_all(new.values())
        session.flush()
    if room == len(new) > 0:
        message = f"the job has {MAX_SERIES:,} series; values under further names are not kept"
        add_event(session, job, NoticeEvent(message=message))
    return known | new


def _series_of(session: Session, job_id: str) -> Sequence[Series]:
    return session.scalars(
        select(Series).where(Series.job_id == job_id).order_by(Series.name)
    ).all()


def _rows(
    table: type[Reading], series: Series, after_step: int = -1, until_step: int = MAX_STEPS
) -> Select[int, float | None, float]:
    columns = select(table.step, table.value, table.time)
    return columns.where(
        table.series_id == series.id, table.step > after_step, table.step <= until_step
    )


def _fetch(session: Session, query: Select[int, float | None, float]) -> list[Row]:
    return list(map(tuple, session.connection().execute(query)))  # type: ignore[arg-type]


def _newest(session: Session, series: Series, count: int, *span: int) -> list[Row]:
    query = _rows(Point, series, *span).order_by(Point.step.desc()).limit(count)
    return _fetch(session, query)[::-1]


def _summarise(session: Session, series: Series, added: list[Row]) -> None:
    """Count new points, and record the extremes of each block that they fill."""
    first, begun = divmod(series.count, BLOCK)
    series.count += len(added)
    if blocks := range(first, series.count // BLOCK):
        rows = _newest(session, series, begun, -1, added[0][0] - 1) + added
        extremes = [
            (block, series.id, *row)
            for at, block in enumerate(blocks)
            for row in _extremes(rows[at * BLOCK : (at + 1) * BLOCK])
        ]
        insert_rows(session, Extreme, ("block", *COLUMNS), extremes)


def _extremes(rows: Sequence[Row]) -> list[Row]:
    """The lowest and the highest. A value that is not finite outdoes the lowest."""
    numbers = [row for row in rows if row[1] is not None]
    if not numbers:
        return list(rows[:1])
    broken = (
        next((row for row in rows if row[1] is None), None) if len(numbers) < len(rows) else None
    )
    chosen = {broken or min(numbers, key=itemgetter(1)), max(numbers, key=itemgetter(1))}
    return sorted(chosen, key=itemgetter(0))


def downsample(rows: list[Row], limit: int) -> list[Row]:
    """At most `limit` rows: the first, the last, and the extremes of equal spans of steps."""
    if not limit or len(rows) <= limit:
        return rows
    runs, first, last = (limit - 2) // 2, rows[1][0], rows[-1][0]
    if runs < 1:
        return [rows[0], rows[-1]][-limit:]
    steps = (first + (last - first) * run // runs for run in range(runs + 1))
    edges = pairwise(bisect_left(rows, step, key=itemgetter(0)) for step in steps)
    return [rows[0], *(row for a, b in edges for row in _extremes(rows[a:b])), rows[-1]]


def drop_metrics_after(session: Session, job: Job, step: int) -> None:
    latest = {}
    for series in _series_of(session, job.id):
        # Test scores come with success, after the last checkpoint though at its step.
        kept_until = -1 if series.name.startswith("test/") else step
        later = Point.series_id == series.id, Point.step > kept_until
        series.count -= session.scalar(select(func.count()).where(*later)) or 0
        session.execute(delete(Point).where(*later))
        broken_up = Extreme.block >= series.count // BLOCK
        session.execute(delete(Extreme).where(Extreme.series_id == series.id, broken_up))
        if series.count:
            latest[series.name] = _newest(session, series, 1)[0][1]
        else:
            session.delete(series)
    job.latest = latest


def read_metrics(
    session: Session,
    job: Job,
    names: Collection[str],
    after_step: int,
    max_points: int,
    until_step: int = MAX_STEPS,
) -> MetricsView:
    found = {}
    for series in _series_of(session, job.id):
        if not names or series.name in names:
            rows = downsample(
                _candidates(session, series, (after_step, until_step), max_points), max_points
            )
            steps, values, times = zip(*rows, strict=True) if rows else ((), (), ())
            found[series.name] = SeriesView(
                steps=list(steps), values=list(values), times=list(times)
            )
    return MetricsView(status=job.status, series=found, result=job.result)


def _candidates(
    session: Session, series: Series, span: tuple[int, int], max_points: int
) -> list[Row]:
    """Every point, or where the blocks' extremes fill a chart, those and the partial blocks."""
    points = _rows(Point, series, *span).order_by(Point.step)
    if max_points and series.count > max_points * BLOCK // 4:
        extremes = _fetch(session, _rows(Extreme, series, *span))
        if len(extremes) >= max_points // 2:
            ends = _fetch(session, points.limit(BLOCK)) + _newest(session, series, BLOCK, *span)
            return sorted({*extremes, *ends}, key=itemgetter(0))
    return _fetch(session, points)


def as_csv(metrics: MetricsView) -> Iterator[str]:
    yield "name,step,value,time\r\n"
    for name, series in metrics.series.items():
        out, cell = io.StringIO(), inert(name)
        rows = zip(series.steps, series.values, series.times, strict=True)
        csv.writer(out).writerows((cell, *row) for row in rows)
        yield out.getvalue()
