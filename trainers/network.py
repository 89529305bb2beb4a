"""This machine's addresses, for the ranks of a job to reach each other."""

import socket

import psutil

from trainers.errors import JobError

LOOPBACK = "127.0.0.1"
#: Any port will do to ask for a route.
DISCARD_PORT = 9


def address_towards(host: str) -> str:
    """The address that packets to a host would leave from. None is sent."""
    family, kind, _, _, target = socket.getaddrinfo(host, DISCARD_PORT, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(target)
        return str(probe.getsockname()[0])


def interface_of(address: str) -> str:
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            return str(name)
    raise JobError("worker_error", f"no network interface of this worker has the address {address}")
