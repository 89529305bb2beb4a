"""The learning rate as a function of the step."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate

from trainers.config import ScheduleConfig, Timeline

#: From the number of steps done to the share of the base rate that the next one uses.
Rate = Callable[[int], float]


def build_rate(schedule: ScheduleConfig, base_lr: float, timeline: Timeline) -> Rate:
    floor = schedule.min_lr / base_lr
    span = schedule.warmup or ("30%" if schedule.name == "one_cycle" else None)
    warmup = timeline.steps(span) if span else 0
    start = schedule.warmup_start
    if schedule.name == "one_cycle":
        fall = max(1, timeline.total_steps - warmup)
        return lambda done: (
            _ease(start, 1, done / warmup)
            if done < warmup
            else _ease(1, floor, (done - warmup) / fall)
        )
    # Without milestones, multi-step is constant.
    course = (
        _cosine(schedule, timeline, floor)
        if schedule.name == "cosine"
        else _multi_step(schedule, timeline)
    )
    return lambda done: course(done) * (start + (1 - start) * done / warmup if done < warmup else 1)


def _ease(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * min(share, 1))) / 2


def _multi_step(schedule: ScheduleConfig, timeline: Timeline) -> Rate:
    milestones = sorted(map(timeline.steps, schedule.milestones))
    weights = schedule.restart_weights or [1.0] * len(schedule.restarts)
    restarts = [(0, 1.0), *zip(map(timeline.steps, schedule.restarts), weights, strict=True)]

    def rate(done: int) -> float:
        since, weight = max(restart for restart in restarts if restart[0] <= done)
        falls = bisect_right(milestones, done) - bisect_right(milestones, since)
        return weight * schedule.gamma**falls

    return rate


def _cosine(schedule: ScheduleConfig, timeline: Timeline, floor: float) -> Rate:
    periods = [timeline.steps(period) for period in schedule.periods] or [timeline.total_steps]
    weights = schedule.restart_weights or [1.0] * len(periods)
    ends = list(accumulate(periods))

    def rate(done: int) -> float:
        index = min(bisect_left(ends, done), len(ends) - 1)
        peak = floor + weights[index] * (1 - floor)
        return _ease(peak, floor, 1 - (ends[index] - done) / periods[index])

    return rate
