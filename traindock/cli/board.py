"""`tensorboard`: a local TensorBoard on copies of jobs' event files, kept up to date."""

import logging
import re
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from traindock.cli.options import JOB_HELP, connected, find_job, job_ids
from traindock.cli.terminal import print_line, say
from traindock.errors import ApiError, TraindockError, Unreachable
from traindock.types import Job

if TYPE_CHECKING:
    from traindock.client import Client

cli = typer.Typer()

FOLDER = "tensorboard/"
REFRESH_SECONDS = 5
PIECE_BYTES = 2**25
NEWEST = 10


def copy_news(client: "Client", job: Job, root: Path) -> None:
    """Event files only grow, so only their new bytes are fetched."""
    from traindock.downloads import inside

    # The folder's name is the run's name in TensorBoard.
    title = re.sub(r"[^\w .=,+-]+", "_", job["name"] or job["trainer"])[:50].lstrip(". ")
    folder = inside(root, f"{title} {job['id']}")
    folder.mkdir(exist_ok=True)
    listed = {
        inside(folder, each["path"].removeprefix(FOLDER)): each
        for each in client.artifacts(job)
        if each["path"].startswith(FOLDER)
    }
    for file, artifact in sorted(listed.items()):
        with file.open("ab") as copy:
            for start in range(copy.tell(), artifact["size"], PIECE_BYTES):
                end = min(start + PIECE_BYTES, artifact["size"])
                copy.write(client.read_artifact(job, artifact["path"], start=start, end=end))


def _launch(root: Path, host: str, port: int | None) -> str:
    from tensorboard import program

    logging.getLogger("tensorboard").setLevel(logging.ERROR)  # It warns of each resume.
    board = program.TensorBoard()
    # Without load_fast it needs no second process, which could outlive this one.
    board.configure(
        ["tensorboard", "--load_fast=false"],
        logdir=str(root),
        host=host,
        port=port,
        reload_interval=REFRESH_SECONDS,
    )
    try:
        return str(board.launch())
    except program.TensorBoardServerException as error:
        raise TraindockError(error.msg) from None


@cli.command()
@connected
def tensorboard(
    client: "Client",
    jobs: Annotated[
        list[str] | None, typer.Argument(description=JOB_HELP, autocompletion=job_ids)
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(description="The jobs with all of these too.")
    ] = None,
    host: Annotated[str, typer.Option(description="Where TensorBoard listens.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(ge=0, le=65535, description="Default: 6006, or the next free one.")
    ] = None,
) -> None:
    """Open jobs in TensorBoard; by default the ten newest."""
    found = [client.job(find_job(client, job)) for job in jobs or []]
    if tag or not jobs:
        found += client.jobs(tag=tag or (), limit=None if tag else NEWEST)
    if not (chosen := {job["id"]: job for job in found}):
        raise TraindockError("there are no such jobs; `traindock jobs` lists them")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that the copies are removed.
    with tempfile.TemporaryDirectory(prefix="traindock-tensorboard-") as name:
        for job in chosen.values():
            copy_news(client, job, Path(name))
        print_line(_launch(Path(name), host, port))
        say(f"TensorBoard shows {len(chosen)} job(s) there. Ctrl-C closes it.", "dim")
        _keep_copying(client, list(chosen.values()), Path(name))


def _keep_copying(client: "Client", jobs: list[Job], root: Path) -> None:
    away = False
    while True:
        time.sleep(REFRESH_SECONDS)
        try:
            for job in list(jobs):
                try:
                    copy_news(client, job, root)
                except ApiError as error:
                    say(f"no longer following {job['id']}: {error}", "yellow")
                    jobs.remove(job)
            away = False
        except Unreachable as error:
            if not away:
                say(f"{error}; trying again", "yellow")
            away = True
