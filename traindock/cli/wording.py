"""Numbers, times and jobs in a few characters."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from traindock.types import Job


def value(given: object) -> str:
    if isinstance(given, float):
        return f"{given:.0f}" if 1e4 <= abs(given) < 1e9 else f"{given:.4g}"
    return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


def values(given: Mapping[str, object] | None) -> dict[str, str]:
    return {name: value(each) for name, each in (given or {}).items()}


def settings(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """By the keys that `--set` takes, and not rounded."""
    for key, each in config.items():
        if isinstance(each, dict) and each:
            yield from settings(each, f"{prefix}{key}.")
        else:
            yield prefix + key, str(each) if isinstance(each, float) else value(each)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d {hours}h" if days else f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def ago(time: str) -> str:
    return duration((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()).split()[0]


def local_time(time: str | None) -> str | None:
    return time and f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"


def size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def status(job: Job) -> str:
    at_rest = job["standing"] or job["status"]
    return {"pause": "pausing", "cancel": "cancelling", None: at_rest}[job["stopping"]]


def steps(job: Job) -> str:
    progress = job["progress"]
    return f"{progress['step']}/{progress['total_steps']}" if progress["total_steps"] else ""


def note(job: Job) -> str:
    """The one thing to know beside the status."""
    if job["status"] == "running":
        left = job["progress"]["eta_seconds"]
        return (job["progress"]["phase"] or "") if left is None else f"{duration(left)} left"
    if job["waiting_for"]:
        return f"waiting for {job['waiting_for']}"
    return job["error"]["code"] if job["error"] else ""
