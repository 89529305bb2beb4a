"""Workers as they register, and as operators see and drain them."""

from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from app.database import now
from app.errors import NotFound
from app.schemas.workers import WorkerView
from app.services.attempts import ask_to_yield
from app.services.fleet import Fleet, demand_of
from app.tables import Worker

FORGOTTEN_AFTER_SECONDS = 30 * 24 * 3600


def announce(session: Session, worker: Worker, lease_seconds: float) -> None:
    """What the row does not set stays, so a drained worker is still drained after a restart."""
    worker.alive_until = now(session) + lease_seconds
    session.merge(worker)


def withdraw(session: Session, worker_id: str) -> None:
    time = now(session)
    session.execute(update(Worker).where(Worker.id == worker_id).values(alive_until=time))
    session.execute(delete(Worker).where(Worker.alive_until < time - FORGOTTEN_AFTER_SECONDS))


def list_workers(session: Session) -> list[WorkerView]:
    fleet = Fleet(session)
    users: dict[tuple[str, str], dict[str, float]] = {}
    for job in fleet.running:
        share = demand_of(job, job.device_type, 0).share
        for seat in job.seats:
            for name in seat["devices"]:
                users.setdefault((seat["worker_id"], name), {})[job.id] = share
    views = []
    for worker in fleet.workers:
        devices = [d | {"jobs": users.get((worker.id, d["name"]), {})} for d in worker.devices]
        jobs = sorted({job_id for device in devices for job_id in device["jobs"]})
        devices = [device for device in devices if device["type"] != "spare"]
        status = "stopping" if worker.closing else "draining" if worker.draining else "ready"
        shown = {"devices": devices, "jobs": jobs, "status": status}
        views.append(WorkerView.model_validate(vars(worker) | worker.load | shown))
    return views


def get_worker(session: Session, name: str) -> WorkerView:
    found = next((worker for worker in list_workers(session) if worker.name == name), None)
    if found is None:
        raise NotFound(f"no worker {name!r} is running; GET /workers lists them")
    return found


def set_draining(
    session: Session, name: str, draining: bool, *, preempt: bool = False
) -> WorkerView:
    jobs = get_worker(session, name).jobs
    session.execute(update(Worker).where(Worker.name == name).values(draining=draining))
    if preempt:
        ask_to_yield(session, jobs, f"the worker {name} was drained", wait=True)
    return get_worker(session, name)
