"""The workers that are alive, what runs on them, and which of them a job can use."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

from sqlalchemy import Row, bindparam, select
from sqlalchemy.orm import Session

from app.database import now
from app.services.placement import Demand, DeviceType
from app.services.trainers import broken_plugins
from app.tables import Attempt, Job, Need, Worker
from trainers.extras import INSTALL_ONNX

NOUNS = {"cuda": "GPU", "cpu": "CPU slot", "spare": "spare CPU slot"}
#: All that placing a job needs of it.
DEMAND = Job.id, Job.number, Job.priority, Job.owner, Job.kind, Job.resources, Job.instant
# Every look for work asks these, and building a query costs more than running it.
READY = (
    select(*DEMAND, Job.trainer, Job.not_before, Job.device_cap)
    .where(Job.status == "queued", Job.not_before <= bindparam("time"))
    .where(~Job.needs.any(Need.awaited))
    .order_by(Job.priority.desc(), Job.number)
)
RUNNING = (
    select(*DEMAND, Job.stopping)
    .add_columns(Attempt.seats, Attempt.device_type, Attempt.started_at, Attempt.yielding)
    .join(Job.attempts)
    .where(Attempt.lease_until.is_not(None))
)
ALIVE = select(Worker).where(Worker.alive_until > bindparam("time")).order_by(Worker.name)
JOBS_EXPLAINED = 200
JobRow = Row[*tuple[Any, ...]]


def preempted_by(job_id: str) -> str:
    return f"preempted by job {job_id}"


def _has(worker: Worker, kind: DeviceType) -> bool:
    return any(device["type"] == kind for device in worker.devices)


def _count_usable(worker: Worker, demand: Demand) -> int:
    return sum(demand.can_use(each["type"], mig=each.get("mig", False)) for each in worker.devices)


def may_use_spare(job: Job | JobRow) -> bool:
    return job.instant and job.resources["device"] != "cuda"


def demand_of(job: Job | JobRow, kind: DeviceType, since: float) -> Demand:
    devices = job.resources["devices"]
    return Demand(
        job_id=job.id,
        number=job.number,
        priority=job.priority,
        since=since,
        owner=job.owner,
        type=kind,
        nodes=job.resources["nodes"],
        devices=math.ceil(devices),
        share=min(devices, 1) if kind == "cuda" else 1,
        resumes=job.kind == "train",
        instant=job.instant,
    )


class Pool:
    """The workers for jobs of one trainer. A plan asks about them for each job in the queue."""

    def __init__(
        self, workers: Sequence[Worker], trainer: str, name: str | None, exports: bool
    ) -> None:
        self.named = [w for w in workers if name in (None, w.name) and (w.onnx or not exports)]
        since = {worker: _since(worker, trainer) for worker in self.named}
        having = [worker for worker in self.named if trainer in worker.trainers]
        newest = max((since[worker] for worker in having if _takes_jobs(worker)), default=0)
        #: Those that have the trainer; where a plugin's versions differ, its newest.
        self.able = [worker for worker in having if since[worker] >= newest]
        with_it = [worker for worker in self.named if since[worker] or trainer in worker.trainers]
        #: An `auto` job waits for a busy GPU, since a CPU would take it far longer.
        self.auto: DeviceType = "cuda" if any(_has(each, "cuda") for each in with_it) else "cpu"
        if exports and any(_has(each, "cpu") for each in with_it):
            self.auto = "cpu"  # It makes no use of a GPU.
        self._sizes: dict[tuple[DeviceType, bool], list[tuple[Worker, int]]] = {}

    def sizes(self, demand: Demand) -> list[tuple[Worker, int]]:
        """Those that take jobs, each with its number of devices that would do."""
        key = demand.type, demand.can_use(demand.type, mig=True)
        if key not in self._sizes:
            taking = filter(_takes_jobs, self.able)
            self._sizes[key] = [(worker, _count_usable(worker, demand)) for worker in taking]
        return self._sizes[key]


class Fleet:
    def __init__(self, session: Session) -> None:
        self._session, self.time = session, now(session)
        self.workers = session.scalars(ALIVE, {"time": self.time}).all()
        self._pools: dict[tuple[str, str | None, bool], Pool] = {}

    @cached_property
    def running(self) -> Sequence[JobRow]:
        """Each running job with its attempt."""
        return self._session.execute(RUNNING).all()

    def _pool(self, job: Job | JobRow) -> Pool:
        key = job.trainer, job.resources["worker"], job.kind == "export"
        if key not in self._pools:
            self._pools[key] = Pool(self.workers, *key)
        return self._pools[key]

    def demand(self, job: Job | JobRow) -> Demand:
        kind = job.resources["device"]
        return demand_of(job, self._pool(job).auto if kind == "auto" else kind, job.not_before)

    def candidates(self, job: Job | JobRow, demand: Demand) -> list[Worker]:
        """The workers that could run a node of the job if they were empty."""
        return [worker for worker, size in self._pool(job).sizes(demand) if size >= demand.devices]

    def explain_wait(self, job: Job) -> str:
        if awaited := next((need for need in job.needs if need.awaited), None):
            return f"job {awaited.source_id} to succeed, for its weights"
        if job.not_before > self.time:
            seconds = job.not_before - self.time
            return f"retry {job.retries} of {job.max_retries}, in {seconds:.0f} s"
        demand = self.demand(job)
        demand = demand._replace(type="spare") if may_use_spare(job) else demand
        candidates = self.candidates(job, demand)
        if len(candidates) < demand.nodes:
            return self._explain_lack(job, demand)
        if leaving := [each.id for each in self.running if each.yielding == preempted_by(job.id)]:
            return f"job {', '.join(leaving)} to save and make room"
        if job.device_cap and (reason := self._explain_cap(job, job.device_cap, demand)):
            return reason
        foreign = sum(device["foreign"] for worker in candidates for device in worker.devices)
        others = f"; other programs fill {foreign}" if foreign and demand.type == "cuda" else ""
        return _describe(demand, "free ") + others

    @cached_property
    def _capped(self) -> Sequence[JobRow]:
        """The first of the queued jobs that have a cap."""
        query = READY.where(Job.device_cap > 0).limit(JOBS_EXPLAINED)
        return self._session.execute(query, {"time": self.time}).all()

    def _explain_cap(self, job: Job, cap: int, demand: Demand) -> str | None:
        own = (each for each in self.running if each.owner == job.owner)
        used = sum(demand_of(each, each.device_type, 0).size for each in own)
        if used + demand.size > cap:
            return f"its owner's jobs, which use {used:g} of the {cap:g} devices allowed"
        for ahead in takewhile(lambda each: each.id != job.id, self._capped):
            if ahead.owner == job.owner and used + self.demand(ahead).size > ahead.device_cap:
                return f"its owner's job {ahead.id}, which is ahead of it and waits under their cap"
        return None

    def _explain_lack(self, job: Job, demand: Demand) -> str:
        workers, name = self._pool(job).named, job.resources["worker"]
        if not workers and job.kind == "export" and not all(each.onnx for each in self.workers):
            return f"a worker that can export; run {INSTALL_ONNX} on one, and restart it"
        if not workers:
            absent = f"the worker {name!r}, which is not running"
            return absent if name else "a worker; none is running"
        able = self._pool(job).able
        sizes = [_count_usable(worker, demand) for worker in able]
        if not sizes:
            return f"a worker that has the trainer {job.trainer}{broken_plugins(workers)}"
        if behind := [w.name for w in workers if job.trainer in w.trainers and w not in able]:
            newest = f"the version of {job.trainer} that {able[0].name} has"
            return f"{_describe(demand)} with {newest}; update it on {', '.join(behind)}"
        if not any(sizes):
            whole = "whole " * any(_has(worker, demand.type) for worker in able)
            return f"a {whole}{NOUNS[demand.type]}; no running worker has one"
        if max(sizes) < demand.devices:
            return f"needs {_describe(demand)}; the largest has {max(sizes)}"
        if (enough := sum(size >= demand.devices for size in sizes)) < demand.nodes:
            return f"needs {_describe(demand)}; {enough} can give that"
        return "a worker that is not being drained"


def _takes_jobs(worker: Worker) -> bool:
    return not (worker.draining or worker.closing)


def _since(worker: Worker, trainer: str) -> float:
    return max((each["since"] for each in worker.plugins if trainer in each["trainers"]), default=0)


def _describe(demand: Demand, adjective: str = "") -> str:
    noun = adjective + NOUNS[demand.type]
    if demand.share < 1:
        return f"room for {demand.share:g} of a GPU"
    what = f"{demand.devices} {noun}s" if demand.devices > 1 else f"a {noun}"
    if demand.nodes > 1:
        return f"{what} on each of {demand.nodes} workers"
    return f"{what} on one worker" if demand.devices > 1 else what
