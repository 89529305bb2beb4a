"""The state of the whole installation, as Prometheus gauges."""

from typing import get_args

from prometheus_client import CollectorRegistry, Gauge
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.database import now
from app.services.workers import list_workers
from app.settings import GB
from app.tables import Delivery, Job, Status


def take_census(session: Session) -> CollectorRegistry:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"traindock_{name}", meaning, labels, registry=registry)

    jobs = gauge("jobs", "Jobs, by status.", "status")
    counts = dict(session.execute(select(Job.status, func.count()).group_by(Job.status)).all())
    for status in get_args(Status):
        jobs.labels(status).set(counts.get(status, 0))
    since = session.scalar(select(func.min(Job.not_before)).where(Job.status == "queued"))
    longest = gauge("longest_wait_seconds", "Of the jobs that are queued.")
    longest.set(max(0, now(session) - since) if since else 0)
    pending = session.scalar(select(func.count()).select_from(Delivery))
    gauge("webhook_messages_pending", "Not accepted yet.").set(pending or 0)

    workers = gauge("workers", "Running workers, by status.", "status")
    booked = gauge("device_booked_ratio", "The share that jobs hold.", "worker", "device")
    busy = gauge("device_busy_ratio", "How busy a GPU is.", "worker", "device")
    memory = gauge("device_memory_used_bytes", "Of a GPU.", "worker", "device")
    workers.labels("ready")  # A zero to alert on.
    for worker in list_workers(session):
        workers.labels(worker.status).inc()
        for device in worker.devices:
            booked.labels(worker.name, device.name).set(sum(device.jobs.values()))
            if device.percent is not None:
                busy.labels(worker.name, device.name).set(device.percent / 100)
            if device.memory_used_gb is not None:
                memory.labels(worker.name, device.name).set(device.memory_used_gb * GB)
    return registry
