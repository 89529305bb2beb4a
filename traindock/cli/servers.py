"""The commands that run a server or a worker. Each imports what it needs only when it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from traindock.cli.exits import reported_errors
from traindock.installation import SERVER_PACKAGES, require

cli = typer.Typer()

Home = Annotated[
    Path | None, typer.Option(description="The folder for the database, files and token.")
]
CpuSlots = Annotated[int | None, typer.Option(ge=0, description="CPU jobs to run at once.")]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", description="A file with a trainer of your own; repeatable."),
]


def _require_server() -> None:
    with reported_errors():
        require(*SERVER_PACKAGES)


@contextmanager
def one_line_errors() -> Iterator[None]:
    from app.errors import StartupError

    try:
        yield
    except StartupError as error:
        typer.echo(f"traindock: {error}", err=True)
        raise typer.Exit(1) from None


@cli.command()
def serve(
    host: Annotated[
        str, typer.Option(envvar="TRAINDOCK_HOST", description="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option(envvar="TRAINDOCK_PORT", ge=0, le=65535, description="0 takes a free one."),
    ] = 8000,
    home: Home = None,
    worker: Annotated[bool, typer.Option(description="Run jobs in this process too.")] = True,
    cpu_slots: CpuSlots = None,
    plugins: Plugins = None,
    auth: Annotated[
        bool, typer.Option(description="Ask for a token; only on loopback can it be off.")
    ] = True,
) -> None:
    """Start the server, with a worker in it."""
    _require_server()
    from trainers.imports import uncollected

    with uncollected():
        from app.settings import load_settings
        from traindock.daemons import run_server

    if plugins and not worker:
        raise typer.BadParameter("give --plugin to the workers, since only they load plugins")
    with one_line_errors():
        settings = load_settings(home=home, cpu_slots=cpu_slots, plugins=plugins)
        run_server(settings, host, port, worker=worker, auth=auth)


@cli.command("worker")
def work(
    name: Annotated[
        str | None, typer.Option(description="What jobs know it by; default the host's name.")
    ] = None,
    gpus: Annotated[
        str | None, typer.Option(description='The GPUs to use, such as "0,1"; default all.')
    ] = None,
    cpu_slots: CpuSlots = None,
    plugins: Plugins = None,
    home: Home = None,
    exit_when_idle: Annotated[
        bool, typer.Option("--exit-when-idle", description="Exit once no job has come for a lease.")
    ] = False,
) -> None:
    """Run jobs for a team's server."""
    _require_server()
    from trainers.imports import uncollected

    with uncollected():
        from app.settings import load_settings
        from traindock.daemons import run_worker

    with one_line_errors():
        settings = load_settings(home=home, cpu_slots=cpu_slots, plugins=plugins)
        run_worker(settings, name, gpus, exit_when_idle=exit_when_idle)


@cli.command()
def token(home: Home = None) -> None:
    """Print the admin token."""
    _require_server()
    from app.home import admin_token
    from app.settings import load_settings

    with one_line_errors():
        settings = load_settings(home=home)
        if not settings.admin_token and not (settings.home / "server.lock").exists():
            typer.echo(
                f"traindock: no server has used {settings.home} yet; does yours have a --home?",
                err=True,
            )
        typer.echo(admin_token(settings))


@cli.command()
def demo() -> None:
    """Train a small model in a temporary server."""
    from traindock.demo import run_demo

    with reported_errors():
        raise typer.Exit(run_demo())
