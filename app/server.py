"""Running the API on uvicorn."""

import gc
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from app.api import create_api
from app.errors import StartupError
from app.routes.observing import Observed
from app.routes.state import State

GRACE_SECONDS = 5
#: Longer than clients (httpx: 5) and proxies (60) keep an idle connection, so that none sends a
#: request on one that is just being closed.
KEEP_ALIVE_SECONDS = 75


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise StartupError(
            f"cannot listen on {host}:{port}: {cause}; choose another --port or --host"
        ) from None
    # Connections inherit it. Without it each answer on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Runs until `should_exit` is set. Signals are left to the caller."""

    def __init__(self, state: State, on_ready: Callable[[], None]) -> None:
        api = create_api(state)
        # Not uvicorn's access log: links are secrets, and they stand in URLs.
        config = uvicorn.Config(
            Observed(api),
            log_config=None,
            access_log=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)
        self._streams, self._conductor = state.streams, api.state.conductor
        self._on_ready = on_ready

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # Or each full collection walks all that was imported, and halts requests for 0.1 s.
        gc.freeze()
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for open answers before anything else.
        self._streams.close()
        self._conductor.close()
        await super().shutdown(sockets)
