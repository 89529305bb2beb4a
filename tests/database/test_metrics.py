import csv
import math
import random
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import settings as trying
from hypothesis import strategies as st

from app.schemas.events import MetricsEvent
from app.schemas.outputs import MetricsView, SeriesView
from app.services.events import encode, read_events
from app.services.metrics import add_metrics, as_csv, downsample, drop_metrics_after, read_metrics
from app.services.status import get_job
from trainers.protocol import Metrics

VALUES = st.none() | st.floats(-1e9, 1e9)


@trying(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 10**4), VALUES), min_size=1), st.integers(1, 12))
def test_downsampling_keeps_the_ends_the_extremes_and_a_gap(points, limit):
    gaps, values = zip(*points, strict=True)
    rows = [(step, value, 0.0) for step, value in zip(accumulate(gaps), values, strict=True)]
    kept = downsample(rows, limit)
    assert len(kept) <= limit
    assert kept == [row for row in rows if row in kept]
    assert kept[-1] == rows[-1]
    assert kept[0] == rows[0] or limit == 1
    numbers = [value for value in values if value is not None]
    wanted = {None if None in values else min(numbers), max(numbers, default=None)}
    assert wanted <= {value for _, value, _ in kept} or limit < 4


def test_a_long_series_keeps_its_spikes_and_forgets_those_of_a_lost_attempt(backend, new_job):
    job_id, rng = new_job(), random.Random(0)

    def write(steps, spikes):
        with backend.database.write() as session:
            job = get_job(session, job_id, lock=True)
            drop_metrics_after(session, job, steps.start - 1)
            for start in range(0, len(steps), 777):
                add_metrics(
                    session,
                    job,
                    [
                        Metrics(s, 0, {"loss": spikes.get(s, rng.random())})
                        for s in steps[start : start + 777]
                    ],
                )

    def read(after_step=-1, max_points=40):
        with backend.database.read() as session:
            series = read_metrics(
                session, get_job(session, job_id), [], after_step, max_points
            ).series["loss"]
        return dict(zip(series.steps, series.values, strict=True))

    write(range(1, 8001), {1000: 50, 2500: math.nan, 4900: -50, 5100: 99, 7000: 99})
    write(range(5001, 9001), {8990: 70})
    assert list(read(max_points=0)) == list(range(1, 9001))
    coarse = read()
    assert len(coarse) <= 40
    assert {s: v for s, v in coarse.items() if v is None or abs(v) > 1} == {
        1000: 50,
        2500: None,
        4900: -50,
        8990: 70,
    }
    assert (min(read(after_step=1000)), max(coarse)) == (1001, 9000)


def test_an_event_of_metrics_is_as_the_schema_says(backend, new_job):
    job_id = new_job()
    with backend.database.write() as session:
        values = {'a "é"\n': 2, "b": math.inf}
        add_metrics(session, get_job(session, job_id), [Metrics(n, 5, values) for n in (1, 2)])
        stored = read_events(session, job_id, 2, 3).content.decode()
    event = MetricsEvent(step=2, time=5, values=values | {"b": None})
    assert stored == "id: 3\n" + encode("metrics", event.model_dump_json())


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("train/loss", "train/loss"),
        ('test/a,"b"\nc', 'test/a,"b"\nc'),
        ("=1+1", "'=1+1"),
        ("test/a; @b\t-c", "test/a;' @b\t'-c"),
    ],
)
def test_a_name_stays_text_in_a_spreadsheet(name, cell):
    series = {name: SeriesView(steps=[1, 2], values=[-0.5, None], times=[3, 4])}
    text = "".join(as_csv(MetricsView(status="running", series=series, result=None)))
    _, *rows = csv.reader(text.splitlines(keepends=True))
    assert rows == [[cell, "1", "-0.5", "3.0"], [cell, "2", "", "4.0"]]
