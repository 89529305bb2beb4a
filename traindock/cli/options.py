"""What the commands that talk to a server share."""

import inspect
import logging
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from traindock.cli.exits import reported_errors
from traindock.cli.terminal import inert, say
from traindock.errors import TraindockError
from traindock.types import Job, SweepSummary

if TYPE_CHECKING:
    from traindock.client import Client

SHORTEST_PREFIX = 4
COMPLETION_SECONDS = 2
SERVER_OPTIONS = {
    "url": Annotated[
        str | None, typer.Option(description="The server; default TRAINDOCK_URL, or yours.")
    ],
    "token": Annotated[
        str | None, typer.Option(description="Default TRAINDOCK_TOKEN, or your server's.")
    ],
    "home": Annotated[Path | None, typer.Option(description="Your server's, if it has a --home.")],
}


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow")


NOTICES = _Notices()


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command its first argument, the client, and the options that choose the server."""

    def run(context: typer.Context, **arguments: Any) -> None:
        from traindock.client import Client

        if context.invoked_subcommand:  # A group lists its things only when it stands alone.
            return
        for name in SERVER_OPTIONS:
            del arguments[name]
        logging.getLogger("traindock").addHandler(NOTICES)
        with reported_errors(), Client(**_server(context)) as client:
            command(client, **arguments)

    _client, *own = inspect.signature(command).parameters.values()
    named = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter("context", named, annotation=typer.Context),
        *(each.replace(kind=named) for each in own),
        *(
            inspect.Parameter(name, named, default=None, annotation=option)
            for name, option in SERVER_OPTIONS.items()
        ),
    ]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    return run


def _server(context: typer.Context) -> dict[str, Any]:
    """`datasets --url … delete x` must reach the same server as `datasets delete x --url …`."""
    outer = context.parent.params if context.parent else {}
    return {name: context.params.get(name) or outer.get(name) for name in SERVER_OPTIONS}


def completing(names: Callable[["Client"], Iterable[str]]) -> Callable[..., list[str]]:
    def complete(context: typer.Context, incomplete: str) -> list[str]:
        from traindock.client import Client

        with (
            suppress(TraindockError),
            Client(**_server(context), timeout_seconds=COMPLETION_SECONDS) as client,
        ):
            # A shell expands what it is offered.
            plain = (name for name in names(client) if re.fullmatch(r"[\w.-]+", name))
            return [name for name in plain if name.startswith(incomplete)]
        return []

    return complete


job_ids = completing(lambda client: (job["id"] for job in client.jobs(limit=100)))
sweep_ids = completing(lambda client: (each["id"] for each in client.sweeps(limit=100)))
dataset_names = completing(lambda client: (each["name"] for each in client.datasets()))
model_names = completing(lambda client: (each["name"] for each in client.models()))
trainer_names = completing(lambda client: (each["name"] for each in client.trainers()))

JOB_HELP = "An id, its start, or a name."
JobName = Annotated[str, typer.Argument(description=JOB_HELP, autocompletion=job_ids)]
JobNames = Annotated[list[str], typer.Argument(description=JOB_HELP, autocompletion=job_ids)]
Json = Annotated[bool, typer.Option("--json", description="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", description="Do not ask.")]
Watch = Annotated[
    bool, typer.Option("--watch", "-w", description="Follow it, and exit as it ends.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", description="Only check it.")]
Data = Annotated[
    Path | None, typer.Option(description="A local folder or archive; uploaded unless it is there.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", "-s", metavar="KEY=VALUE", description="Such as steps=2000; repeatable."),
]


def find_job(client: "Client", given: str) -> str:
    return _find("job", given, lambda: client.jobs(search=given) if given else [])


def find_sweep(client: "Client", given: str) -> str:
    return _find("sweep", given, client.sweeps)


def _find(what: str, given: str, search: Callable[[], Iterable[Job | SweepSummary]]) -> str:
    """The id of the one that a user means."""
    if re.fullmatch("[0-9a-f]{12}", given):
        return given
    found = [
        one["id"]
        for one in search()
        if one["name"] == given or (len(given) >= SHORTEST_PREFIX and one["id"].startswith(given))
    ]
    if not found:
        raise TraindockError(f"there is no {what} {given!r}; `traindock {what}s` lists them")
    if len(found) > 1:
        many = f"{len(found)} {what}s match {given!r}"
        raise TraindockError(f"{many}; give an id, such as {found[0]}")
    return found[0]


def find_weights(client: "Client", given: str) -> str:
    """A model's name as it is; else a job, as anywhere, with any `@checkpoint`."""
    if given in (model["name"] for model in client.models()):
        return given
    job, checkpoint = re.findall(r"(?s)^(.*?)(@best|@last|@[0-9]+)?$", given)[0]
    return f"{find_job(client, job)}{checkpoint}"


def confirm_deletion(what: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise TraindockError(f"add --yes to delete {what}")
    typer.confirm(f"Delete {inert(what)} for good?", abort=True, err=True)
