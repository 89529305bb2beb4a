import math
import random

from hypothesis import given
from hypothesis import strategies as st

from app.services.metrics import add_metrics, downsample, drop_metrics_after, read_metrics
from app.services.status import get_job
from trainers.protocol import Metrics


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=300), st.integers(4, 50))
def test_downsampling_keeps_the_ends_and_the_extremes(values, limit):
    rows = [(step, value, 0.0) for step, value in enumerate(values)]
    kept = downsample(rows, limit)
    assert len(kept) <= limit
    assert kept == sorted(set(kept) & set(rows))
    assert (kept[0], kept[-1]) == (rows[0], rows[-1])
    assert {min(values), max(values)} <= {value for _, value, _ in kept}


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
