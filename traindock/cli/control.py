"""Steering jobs: `pause`, `resume`, `cancel` and `delete`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from traindock.cli import wording
from traindock.cli.exits import REFUSED
from traindock.cli.options import (
    JobName,
    JobNames,
    Json,
    Settings,
    Watch,
    Yes,
    confirm_deletion,
    connected,
    find_job,
)
from traindock.cli.submitting import build_request
from traindock.cli.terminal import print_json, print_line, say
from traindock.errors import ApiError
from traindock.types import Job

if TYPE_CHECKING:
    from traindock.client import Client

cli = typer.Typer()

Wait = Annotated[bool, typer.Option(description="Return only once the checkpoint is saved.")]


def _each(job_ids: list[str], act: Callable[[str], object]) -> list[str]:
    """One job's refusal does not spare the others. Returns those that it went well for."""
    done = []
    for job_id in job_ids:
        try:
            act(job_id)
            done.append(job_id)
        except ApiError as error:
            say(f"traindock: {error}")
    return done


def _find_all(client: "Client", jobs: list[str]) -> list[str]:
    return list(dict.fromkeys(find_job(client, job) for job in jobs))


def _print_state(job: Job) -> None:
    at = f" at step {job['progress']['step']}" if job["progress"]["step"] else ""
    print_line(f"{job['id']} {wording.status(job)}{at}")


def _stop(
    client: "Client", stop: Callable[..., Job], jobs: list[str], wait: bool, json: bool
) -> None:
    job_ids = _find_all(client, jobs)
    # All are asked before any is waited for, or a queued one would start in a freed place.
    found = [client.job(each) for each in _each(job_ids, lambda each: stop(each, wait=False))]
    if wait:
        found = [client.wait_until_stopped(job) for job in found]
    if json:
        print_json(found)
    else:
        for job in found:
            _print_state(job)
    raise typer.Exit(REFUSED if len(found) < len(job_ids) else 0)


@cli.command()
@connected
def pause(client: "Client", jobs: JobNames, wait: Wait = True, json: Json = False) -> None:
    """Stop training at a checkpoint, until it is resumed."""
    _stop(client, client.pause, jobs, wait, json)


@cli.command()
@connected
def resume(
    client: "Client",
    job: JobName,
    settings: Settings = None,
    watch: Watch = False,
    json: Json = False,
) -> None:
    """Carry on a stopped job. With --set steps=N, a finished one too."""
    changes = build_request(client, {}, settings) if settings else {}
    resumed = client.resume(find_job(client, job), **changes)
    if watch:
        from traindock.cli.watching import watch_to_the_end

        raise watch_to_the_end(client, resumed, json=json)
    if json:
        return print_json(resumed)
    _print_state(resumed)


@cli.command()
@connected
def cancel(client: "Client", jobs: JobNames, wait: Wait = True, json: Json = False) -> None:
    """End jobs, keeping their checkpoints."""
    _stop(client, client.cancel, jobs, wait, json)


@cli.command()
@connected
def delete(client: "Client", jobs: JobNames, yes: Yes = False) -> None:
    """Remove jobs and their files."""
    job_ids = _find_all(client, jobs)
    confirm_deletion(f"{' '.join(job_ids)} with all checkpoints", yes)
    deleted = _each(job_ids, client.delete)
    for job_id in deleted:
        print_line(f"{job_id} deleted")
    raise typer.Exit(REFUSED if len(deleted) < len(job_ids) else 0)
