"""Which devices a queued job gets, and who must make room. Knows nothing of the database.

Jobs are placed in the queue's order, and one that does not fit is passed over. That starves
nobody, because it may later evict the jobs that overtook it, as it may any of a lower priority.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, NamedTuple

#: Each worker has one spare CPU slot, only for predictions that someone waits for.
DeviceType = Literal["cuda", "cpu", "spare"]


class Demand(NamedTuple):
    """What a job asks for, and its place in the queue."""

    job_id: str
    number: int
    priority: int
    #: Since when it could have run, or since when it has.
    since: float
    owner: str
    type: DeviceType
    nodes: int
    #: On each node, and how much of each.
    devices: int
    share: float
    #: Only training goes on where it stopped.
    resumes: bool
    #: Someone waits for its answer.
    instant: bool

    @property
    def size(self) -> float:
        return 0 if self.type == "spare" else self.nodes * self.devices * self.share

    def can_use(self, kind: DeviceType, *, mig: bool) -> bool:
        """NCCL cannot join MIG instances."""
        return kind == self.type and not (mig and self.nodes * self.devices > 1)

    def outranks(self, running: "Demand") -> bool:
        if self.priority != running.priority:
            return self.priority > running.priority
        return self.number < running.number and self.since <= running.since and not running.instant


@dataclass
class Booking:
    demand: Demand
    #: It has been asked to stop.
    leaving: bool = False


@dataclass
class Slot:
    """A GPU or a CPU slot."""

    worker_id: str
    name: str
    type: DeviceType
    mig: bool
    bookings: list[Booking] = field(default_factory=list)
    room: float = 1


@dataclass(frozen=True)
class Offer:
    """Slots, and the bookings that must end before a job has room in them."""

    slots: list[Slot]
    in_the_way: list[Booking]

    @property
    def victims(self) -> dict[str, Booking]:
        return {each.demand.job_id: each for each in self.in_the_way if not each.leaving}

    @property
    def cost(self) -> tuple[float, bool, int, bool]:
        victims = [booking.demand for booking in self.victims.values()]
        return (
            max((victim.priority for victim in victims), default=-math.inf),
            not all(victim.resumes for victim in victims),
            len(victims),
            bool(self.in_the_way),
        )

    @classmethod
    def of(cls, offers: Sequence["Offer"]) -> "Offer":
        return cls(
            [slot for offer in offers for slot in offer.slots],
            [booking for offer in offers for booking in offer.in_the_way],
        )


class Board:
    """The devices of all workers with their bookings, on which a plan is tried out."""

    def __init__(self, slots: Iterable[Slot]) -> None:
        self._slots: dict[str, dict[str, Slot]] = defaultdict(dict)
        for slot in slots:
            self._slots[slot.worker_id][slot.name] = slot
        self.used_by: dict[str, float] = defaultdict(float)

    def book(self, booking: Booking, places: Iterable[tuple[str, str]]) -> None:
        """`places` are workers' ids, each with a device's name."""
        self.used_by[booking.demand.owner] += booking.demand.size
        for worker_id, name in places:
            if slot := self._slots[worker_id].get(name):
                slot.bookings.append(booking)
                slot.room -= booking.demand.share

    def offer(self, demand: Demand, worker_ids: Sequence[str], preferred: str) -> Offer | None:
        """The cheapest room on these workers. Among equal free ones, `preferred` comes first."""

        def rank(offer: Offer) -> tuple[object, ...]:
            worker_id = offer.slots[0].worker_id
            if offer.in_the_way:  # Every worker must choose the same victims.
                return offer.cost, worker_id
            # The fullest worker first, which keeps whole ones free for large jobs.
            return offer.cost, self._free_gpus(demand, worker_id), worker_id != preferred, worker_id

        usable = [self._usable(demand, each) for each in worker_ids]
        for find in _free_room, _made_room:
            offers = [offer for slots in usable if (offer := find(demand, slots))]
            if len(offers) >= demand.nodes:
                return Offer.of(sorted(offers, key=rank)[: demand.nodes])
        return None

    def _usable(self, demand: Demand, worker_id: str) -> list[Slot]:
        return [s for s in self._slots[worker_id].values() if demand.can_use(s.type, mig=s.mig)]

    def _free_gpus(self, demand: Demand, worker_id: str) -> float:
        slots = self._slots[worker_id].values() if demand.type == "cuda" else ()
        return sum(slot.room for slot in slots if slot.type == "cuda")


def _free_room(demand: Demand, slots: list[Slot]) -> Offer | None:
    """On one worker, the fullest slots that have room."""
    free = [slot for slot in slots if slot.room >= demand.share]
    if len(free) < demand.devices:
        return None
    return Offer(sorted(free, key=attrgetter("room"))[: demand.devices], [])


def _made_room(demand: Demand, slots: list[Slot]) -> Offer | None:
    """On one worker, with the cheapest victims."""
    if not any(b.leaving or demand.outranks(b.demand) for slot in slots for b in slot.bookings):
        return _free_room(demand, slots)

    def cheapest(victims: Container[str] | None) -> Offer | None:
        found = filter(None, (_in_slot(demand, slot, victims) for slot in slots))
        offers = sorted(found, key=_preference)[: demand.devices]
        return Offer.of(offers) if len(offers) == demand.devices else None

    # A victim frees all of its slots, which may make another one needless.
    offer = cheapest(None)
    for spared in sorted(offer.victims.values(), key=_expendable, reverse=True) if offer else ():
        assert offer
        offer = cheapest(offer.victims.keys() - {spared.demand.job_id}) or offer
    return offer


def _in_slot(demand: Demand, slot: Slot, victims: Container[str] | None) -> Offer | None:
    """`victims`, if given, are the only jobs to evict."""

    def is_movable(booking: Booking) -> bool:
        allowed = victims is None or booking.demand.job_id in victims
        return booking.leaving or (allowed and demand.outranks(booking.demand))

    room, in_the_way = slot.room, []
    for booking in sorted(filter(is_movable, slot.bookings), key=_expendable):
        if room < demand.share:
            room += booking.demand.share
            in_the_way.append(booking)
    return Offer([slot], in_the_way) if room >= demand.share else None


def _expendable(booking: Booking) -> tuple[bool, int, bool, int]:
    demand = booking.demand
    return not booking.leaving, demand.priority, not demand.resumes, -demand.number


def _preference(offer: Offer) -> tuple[object, ...]:
    """The youngest victim first, and fractions on the fullest GPU, to keep whole ones free."""
    oldest = min((each.demand.number for each in offer.in_the_way), default=0)
    return offer.cost, -oldest, offer.slots[0].room
