"""Looking at jobs: `jobs`, `show`, `watch` and `logs`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from traindock.cli import wording
from traindock.cli.exits import status_of
from traindock.cli.options import JobName, Json, connected, find_job, trainer_names
from traindock.cli.terminal import print_fields, print_json, print_table, say, write
from traindock.types import Job

if TYPE_CHECKING:
    from traindock.client import Client

cli = typer.Typer()


@cli.command()
@connected
def jobs(
    client: "Client",
    search: Annotated[
        str | None, typer.Argument(description="Part of an id, name or dataset.")
    ] = None,
    status: Annotated[
        list[str] | None, typer.Option(description="Any of these; repeatable.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(description="Any of train, evaluate, predict and export; repeatable."),
    ] = None,
    trainer: Annotated[
        str | None, typer.Option(description="Only this trainer's.", autocompletion=trainer_names)
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(description="All of these; repeatable.")] = None,
    owner: Annotated[str | None, typer.Option(description="Only this owner's.")] = None,
    sort: Annotated[
        str | None, typer.Option(description="created, name, status, priority or best; - reverses.")
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", ge=0, description="0 lists all.")] = 30,
    json: Json = False,
) -> None:
    """List jobs, newest first."""
    found = client.jobs(
        status=_each_of(status),
        kind=_each_of(kind),
        trainer=trainer,
        tag=tag or (),
        owner=owner,
        search=search,
        sort=sort,
        limit=limit + 1 if limit else None,
    )
    shown = found[: limit or None]
    if json:
        print_json(shown)
    else:
        print_table([_row(job) for job in shown], "No jobs.")
    if len(found) > len(shown):
        say(f"These are the first {limit}; --limit 0 lists all.", "dim")


def _each_of(options: list[str] | None) -> list[Any]:
    return [each.strip() for given in options or [] for each in given.split(",")]


def _row(job: Job) -> dict[str, object]:
    kind = "" if job["kind"] == "train" else f"{job['kind']} "
    return {
        "id": job["id"],
        "name": job["name"] or f"{kind}{job['trainer']}",
        "status": wording.status(job),
        "step": wording.steps(job),
        "best": job["best"] and wording.value(job["best"]["value"]),
        "age": wording.ago(job["created_at"]),
        "note": wording.note(job),
    }


@cli.command()
@connected
def show(
    client: "Client",
    job: JobName,
    config: Annotated[
        bool, typer.Option("--config", description="Show its full config too.")
    ] = False,
    json: Json = False,
) -> None:
    """Show one job's state, scores and attempts."""
    found = client.job(find_job(client, job))
    if json:
        return print_json(found)
    error, fields = found["error"], dict(found)
    plain = "name", "kind", "trainer", "dataset", "preset", "weights", "owner"
    print_fields(
        {
            "id": found["id"],
            "status": wording.status(found),
            "error": error and f"{error['code']}: {error['message']}",
            "step": wording.steps(found),
            "now": None if error else wording.note(found),
            **{key: fields[key] for key in plain},
            "tags": ", ".join(found["tags"]),
            "priority": found["priority"] or None,
            "created": wording.local_time(found["created_at"]),
            "finished": wording.local_time(found["finished_at"]),
        }
    )
    if scores := found["result"] if found["status"] == "succeeded" else found["latest"]:
        write("\n")
        print_fields(wording.values(scores))
    if found["attempts"]:
        write("\n")
        print_table(
            [
                {
                    "attempt": each["number"],
                    "worker": each["worker"],
                    "device": each["device"],
                    "from step": each["from_step"],
                    "started": wording.local_time(each["started_at"]),
                    "outcome": each["outcome"],
                    "detail": each["detail"],
                }
                for each in found["attempts"]
            ]
        )
    if config:
        write("\n")
        print_fields(dict(wording.settings(found["config"])))


@cli.command()
@connected
def watch(
    client: "Client",
    job: JobName,
    json: Annotated[
        bool, typer.Option("--json", description="Print its events, one a line.")
    ] = False,
) -> None:
    """Follow a job, and exit as it ends. Ctrl-C leaves it running."""
    from traindock.cli.watching import leaving_it_running, watch_to_the_end

    found = client.job(find_job(client, job))
    if not json:
        raise watch_to_the_end(client, found)
    with leaving_it_running(found["id"]):
        for event in client.events(found):
            print_json(event, indent=None)
            if event["type"] == "end":
                raise typer.Exit(status_of(event["status"]))


@cli.command()
@connected
def logs(
    client: "Client",
    job: JobName,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", description="Keep printing, and exit as the job ends.")
    ] = False,
    tail: Annotated[
        int | None, typer.Option("--tail", "-n", ge=0, description="Only this many last lines.")
    ] = None,
) -> None:
    """Print a job's log."""
    job_id = find_job(client, job)
    if not follow:
        return write(client.log(job_id, tail=tail))
    for text in client.follow_log(job_id, tail=tail):
        write(text)
    raise typer.Exit(status_of(client.job(job_id)["status"]))
