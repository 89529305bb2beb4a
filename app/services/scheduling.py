"""Starting queued jobs, and preempting for them.

Every worker works out the same plan, and carries out the part that concerns it. Only the holder
of one lock books devices, so none is booked twice and a job gets all of its nodes or none.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import String, bindparam, cast, exc, select
from sqlalchemy.orm import Session, joinedload

from app.database import AdvisoryLock, Database, now
from app.services.attempts import ask_to_yield
from app.services.fleet import READY, Fleet, JobRow, demand_of, may_use_spare, preempted_by
from app.services.placement import Board, Booking, Demand, Offer, Slot
from app.services.status import set_status
from app.tables import Attempt, Job, Worker

QUEUE_PAGE = 50
#: Beyond this many starts on other workers, a worker waits for them and looks again.
STARTS_FORESEEN = 64
#: If one job finds no room, no later one of its shape will.
SHAPE = (
    Job.trainer + " " + Job.owner + " " + cast(Job.resources, String) + cast(Job.instant, String)
)
QUEUE = READY.add_columns(SHAPE.label("shape")).limit(QUEUE_PAGE)
STILL_QUEUED = (
    select(Job)
    .where(Job.id == bindparam("id"), Job.status == "queued")
    .options(joinedload(Job.needs), joinedload(Job.attempts))
    .with_for_update(of=Job, skip_locked=True, key_share=True)
)
#: Waiting for it is cheaper than planning again. The wait is short, since a frozen holder must not
#: keep others from renewing their leases.
TAKE_LOCK = (
    "SELECT set_config('lock_timeout', '200ms', true), "
    f"pg_advisory_xact_lock({AdvisoryLock.SCHEDULING})"
)
LOCK_TIMED_OUT = "55P03"


class Contended(Exception):
    """Another transaction was in the way. Try again soon."""


@dataclass(frozen=True)
class Move:
    job: JobRow
    demand: Demand
    offer: Offer
    #: All that are alive.
    workers: Sequence[Worker]


def claim(database: Database, worker_id: str, lease_seconds: float) -> list[tuple[Job, Attempt]]:
    """Start the jobs that this worker leads, and make room for one that may preempt."""
    with database.read() as session:  # Most looks find nothing, and need no lock.
        if not any(_moves(session, worker_id)):
            return []
    started = []
    with _booking(database) as session:
        for move in list(_moves(session, worker_id)):
            if move.offer.victims:
                ask_to_yield(session, move.offer.victims, preempted_by(move.job.id))
            else:
                started.append(_start(session, move, worker_id, lease_seconds))
    return started


@contextmanager
def _booking(database: Database) -> Iterator[Session]:
    try:
        with database.write() as session:
            if not database.file:
                session.connection().exec_driver_sql(TAKE_LOCK)
            yield session
    except exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) == LOCK_TIMED_OUT:
            raise Contended from None
        raise


def _moves(session: Session, worker_id: str) -> Iterator[Move]:
    """This worker's starts, and after them at most one preemption."""
    blocked: set[str] = set()
    plan, others_starts = None, 0
    for job in _queue(session, blocked):
        plan = plan or Plan(Fleet(session), worker_id)
        move = plan.place(job)
        if move is None:
            blocked.add(job.shape)
            continue
        offer = move.offer
        if not offer.in_the_way and offer.slots[0].worker_id == worker_id:
            yield move
        elif not offer.in_the_way:
            others_starts += 1
        elif offer.victims and not others_starts:
            # Where another worker's start will be is not certain until it has happened.
            yield move
            return
        if others_starts > STARTS_FORESEEN:
            return
        # Held for this job: nothing later in the queue outranks it.
        plan.board.book(Booking(move.demand), [(slot.worker_id, slot.name) for slot in offer.slots])


class Plan:
    def __init__(self, fleet: Fleet, worker_id: str) -> None:
        self._fleet, self._worker_id = fleet, worker_id
        self._at_their_cap: set[str] = set()

    @cached_property
    def board(self) -> Board:
        board = Board(
            Slot(worker.id, device["name"], device["type"], device.get("mig", False))
            for worker in self._fleet.workers
            for device in worker.devices
            if not device["foreign"]
        )
        for job in self._fleet.running:
            demand = demand_of(job, job.device_type, job.started_at)
            board.book(
                Booking(demand, leaving=bool(job.stopping or job.yielding)),
                [(seat["worker_id"], name) for seat in job.seats for name in seat["devices"]],
            )
        return board

    def place(self, job: JobRow) -> Move | None:
        demand = self._fleet.demand(job)
        offer = self._offer(job, demand)
        if may_use_spare(job) and (offer is None or offer.in_the_way):
            offer = self._offer(job, demand := demand._replace(type="spare"))
        return Move(job, demand, offer, self._fleet.workers) if offer else None

    def _offer(self, job: JobRow, demand: Demand) -> Offer | None:
        candidates = [worker.id for worker in self._fleet.candidates(job, demand)]
        if len(candidates) < demand.nodes:
            return None
        if job.device_cap and demand.size:
            if self.board.used_by[job.owner] + demand.size > job.device_cap:
                self._at_their_cap.add(job.owner)  # Or their small jobs would starve this one.
            if job.owner in self._at_their_cap:
                return None
        return self.board.offer(demand, candidates, self._worker_id)


def _queue(session: Session, blocked: set[str]) -> Iterator[JobRow]:
    """The jobs that could start, in order, less the shapes that become blocked meanwhile."""
    query, time = QUEUE, now(session)
    while page := session.connection().execute(query, {"time": time}).all():
        yield from (job for job in page if job.shape not in blocked)
        if len(page) < QUEUE_PAGE:
            return
        last = page[-1]
        later = (Job.priority == last.priority) & (Job.number > last.number)
        query = QUEUE.where(later | (Job.priority < last.priority), SHAPE.not_in(blocked))


def _start(
    session: Session, move: Move, worker_id: str, lease_seconds: float
) -> tuple[Job, Attempt]:
    job = session.scalars(STILL_QUEUED, {"id": move.job.id}).unique().first()
    if job is None or (job.resources, job.not_before) != (move.job.resources, move.job.not_before):
        raise Contended
    devices, workers = defaultdict(list), {worker.id: worker for worker in move.workers}
    for slot in move.offer.slots:
        devices[slot.worker_id].append(slot.name)
    seats = [
        {"worker_id": w.id, "worker": w.name, "address": w.address, "devices": devices[w.id]}
        for w in (workers[each] for each in devices)
    ]
    time = now(session)
    attempt = Attempt(
        number=len(job.attempts) + 1,
        worker_id=worker_id,
        seats=seats,
        device_type=move.demand.type,
        started_at=time,
        seen_at=time,
        lease_until=time + lease_seconds,
    )
    job.attempts.append(attempt)
    job.started_at = job.started_at or time
    set_status(session, job, "running", str(attempt))
    return job, attempt
