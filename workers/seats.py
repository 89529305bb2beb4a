"""A worker's part of an attempt, and how its processes meet those on other workers."""

import secrets
import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace
from ipaddress import ip_address

from app.backend import Backend
from app.errors import StartupError
from app.services.attempts import Lease
from app.services.fleet import demand_of
from app.tables import Attempt, Job, Json
from trainers.network import LOOPBACK, address_towards, interface_of
from trainers.protocol import Group, Task
from workers.devices import Device


def own_address(backend: Backend) -> str:
    """The one that reaches the database is on a network that all workers share."""
    host = backend.settings.address or backend.database.url.host
    try:
        return address_towards(host) if host and not host.startswith("/") else LOOPBACK
    except OSError as error:
        raise StartupError(f"TRAINDOCK_ADDRESS: no route to {host}: {error.strerror}") from None


@dataclass(frozen=True)
class Seat:
    job: Job
    attempt: Attempt
    #: Node 0 leads: it holds the lease and records the job.
    node: int
    devices: list[Device]
    address: str

    @property
    def lease(self) -> Lease:
        return Lease(self.job.id, self.attempt.number)

    @property
    def leads(self) -> bool:
        return self.node == 0

    @property
    def share(self) -> float:
        return demand_of(self.job, self.attempt.device_type, self.attempt.started_at).share

    def group(self, stack: ExitStack) -> Group | None:
        """The leader starts listening. The ranks of one worker talk over loopback only."""
        size = len(self.attempt.seats) * len(self.devices)
        if size == 1:
            return None
        if meeting := self.attempt.meeting:
            interface = interface_of(self._address_among([meeting["host"]]))
            return Group(rank=0, size=size, listener=None, interface=interface, **meeting)
        others = [seat["address"] for seat in self.attempt.seats[1:]]
        host = self._address_among(others) if others else LOOPBACK
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = stack.enter_context(socket.create_server((host, 0), family=family))
        port = listener.getsockname()[1]
        return Group(0, size, host, port, listener, interface_of(host), secrets.token_hex())

    def _address_among(self, others: list[str]) -> str:
        """A worker on the database's machine learns its outer address from the others'."""
        outside = next((each for each in others if not ip_address(each).is_loopback), None)
        is_local = ip_address(self.address).is_loopback
        return address_towards(outside) if outside and is_local else self.address

    def tasks(self, task: Task, group: Group | None) -> list[tuple[Task, str]]:
        """Each process's task, with its CUDA_VISIBLE_DEVICES: its own GPU, then its peers'."""
        found = []
        for at, device in enumerate(self.devices):
            kind = "cuda" if device.type == "cuda" else "cpu"
            own = replace(task, device=kind, threads=device.threads, share=self.share)
            if group:
                own = own.of_rank(group, self.node * len(self.devices) + at)
            rotated = self.devices[at:] + self.devices[:at]
            found.append((own, ",".join(each.uuid for each in rotated if each.uuid)))
        return found


def meeting_of(group: Group) -> Json:
    return {"host": group.host, "port": group.port, "secret": group.secret}
