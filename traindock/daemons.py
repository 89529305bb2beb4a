"""The two long-running commands, from their start to the signal that ends them."""

import json
import os
import shlex
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack

from app.backend import open_backend
from app.database import database_url
from app.errors import StartupError
from app.home import admin_token, exclusive, make_home
from app.logs import start_logging
from app.settings import Settings
from trainers.imports import uncollected
from workers.devices import Device, find_devices
from workers.worker import running_worker

#: Not the host's name, which a laptop changes with its network.
EMBEDDED_WORKER = "embedded"


def run_server(settings: Settings, host: str, port: int, *, worker: bool, auth: bool) -> None:
    with uncollected():
        from app.doorbell import Doorbell
        from app.routes.middleware import is_loopback
        from app.routes.state import State
        from app.server import Server, listen
        from app.streams import Streams

    if not auth and not is_loopback(host):
        raise StartupError(f"--no-auth is for loopback addresses only, not {host}")
    start_logging(settings.log_format)
    with ExitStack() as stack:
        if worker or database_url(settings).drivername == "sqlite":
            refusal = f"another server is using {settings.home}; stop it, or choose another --home"
            stack.enter_context(exclusive(make_home(settings) / "server.lock", refusal))
        listener = stack.enter_context(listen(host, port))
        backend = stack.enter_context(open_backend(settings))
        # In memory, a message reaches no other process.
        heard = worker or not settings.broker_url.startswith("memory:")
        ring = Doorbell(settings.broker_url).ring if heard else lambda: None
        state = State(backend, Streams(backend.database), ring, admin_token(settings), auth)
        devices = find_devices(settings.cpu_slots) if worker else []
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        # The command line sends the admin token only there, and only while this process lives.
        about = {"version": 1, "url": url, "pid": os.getpid()}
        (settings.home / "server.json").write_text(json.dumps(about))
        token_command = f"traindock token --home {shlex.quote(str(settings.home))}"
        lines = [
            f"traindock is ready at {url}",
            f"  open    {url}/{f'#code={state.sign_in_code.code}' * auth}",
            f"  home    {settings.home}",
            f"  worker  {_describe(devices) if worker else 'none; start `traindock worker`'}",
            f"  token   {f'`{token_command}` prints it' if auth else 'not needed (--no-auth)'}",
        ]
        server = Server(state, lambda: print("\n".join([*lines, ""]), end="", flush=True))
        hurry = _on_signals(lambda: setattr(server, "should_exit", True))
        if worker:
            stack.enter_context(running_worker(backend, EMBEDDED_WORKER, devices, hurry))
        server.run([listener])


def run_worker(
    settings: Settings, name: str | None, gpus: str | None, *, exit_when_idle: bool
) -> None:
    start_logging(settings.log_format)
    name, devices = name or socket.gethostname(), find_devices(settings.cpu_slots, gpus)
    if gpus and not any(device.type == "cuda" for device in devices):
        raise StartupError(f"this machine has no GPU {gpus}; nvidia-smi lists those that it has")
    if not devices:
        raise StartupError("this worker would have neither a GPU nor a CPU slot")
    stopped = threading.Event()
    hurry = _on_signals(stopped.set)
    with open_backend(settings) as backend, running_worker(backend, name, devices, hurry) as worker:
        print(f"worker {name} is ready with {_describe(devices)}", flush=True)
        # With a timeout, since a signal that lands on another thread does not end a wait.
        while not stopped.wait(0.2):
            if exit_when_idle and worker.idle_seconds > settings.lease_seconds:
                break


def _describe(devices: list[Device]) -> str:
    gpus = sum(device.type == "cuda" for device in devices)
    return f"{gpus} GPU(s) and {len(devices) - gpus} CPU slot(s)"


def _on_signals(stop: Callable[[], None]) -> threading.Event:
    """The first Ctrl-C or SIGTERM calls `stop`. A second sets the event that is returned."""
    hurry, actions = threading.Event(), [stop]
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: actions.pop()() if actions else hurry.set())
    return hurry
