"""`sweep` starts one, and `sweeps` has the commands for those that exist."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from traindock.cli import wording
from traindock.cli.exits import status_of
from traindock.cli.options import (
    JOB_HELP,
    Data,
    DryRun,
    Json,
    Settings,
    Watch,
    Yes,
    confirm_deletion,
    connected,
    find_sweep,
    sweep_ids,
)
from traindock.cli.submitting import build_request, supply_data
from traindock.cli.terminal import print_fields, print_json, print_line, print_table, say, write
from traindock.errors import TraindockError
from traindock.types import FINAL, Spread, Sweep, Trial

if TYPE_CHECKING:
    from traindock.client import Client

cli = typer.Typer()
group = typer.Typer(name="sweeps", description="List, show, watch, cancel and delete sweeps.")

WATCH_SECONDS = 1
Name = Annotated[str, typer.Argument(description=JOB_HELP, autocompletion=sweep_ids)]


@cli.command("sweep")
@connected
def start(
    client: "Client",
    file: Annotated[
        Path, typer.Argument(description="The sweep as YAML or JSON; - is standard input.")
    ],
    settings: Settings = None,
    data: Data = None,
    watch: Watch = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Start a search for good settings, or a grid of them, and print its id."""
    request = _read_request(client, file, settings or [])

    def check(job: Any) -> object:
        return client.check_sweep(**request | {"job": job})

    if not supply_data(client, request["job"], data, check, dry_run=dry_run):
        return
    if dry_run:
        resolved = client.check_sweep(**request)
        return print_json(resolved) if json else print_fields(dict(wording.settings(resolved)))
    sweep = client.submit_sweep(**request)
    if not json:
        print_line(sweep["id"])
    if sweep["warning"]:
        say(sweep["warning"], "yellow")
    if watch:
        _follow(client, sweep["id"], json)
    elif json:
        print_json(sweep)


def _read_request(client: "Client", file: Path, settings: list[str]) -> dict[str, Any]:
    """A setting is a field of the sweep if there is one of that name, else it is the job's."""
    from traindock.cli.job_files import Flag, read_job_file
    from traindock.cli.value_types import SWEEP_FIELDS, sweep_with_types

    request, for_the_job = read_job_file(file), []
    job = request.pop("job", None)
    if not isinstance(job, dict):
        raise TraindockError("a sweep's file needs `job`, with the job indented below, and `space`")
    for setting in settings:
        key, equals, text = setting.partition("=")
        if equals and key.strip() in SWEEP_FIELDS:
            request[key.strip()] = Flag(text)
        else:
            for_the_job.append(setting.removeprefix("job."))
    job = build_request(client, job, for_the_job)
    return sweep_with_types(request, job, client.trainers()) | {"job": job}


@group.callback(invoke_without_command=True)
@group.command("list")
@connected
def list_sweeps(
    client: "Client",
    limit: Annotated[int, typer.Option("--limit", "-n", ge=0, description="0 lists all.")] = 30,
    json: Json = False,
) -> None:
    """List them, newest first; the default."""
    found = client.sweeps(limit=limit or None)
    if json:
        return print_json(found)
    rows = [
        {
            "id": each["id"],
            "name": each["name"] or " ".join(each["space"]),
            "status": each["status"],
            "trials": f"{each['ended_trials']}/{each['total_trials']}",
            "best": _number(each["best_value"]),
            "job": each["best"],
            "age": wording.ago(each["created_at"]),
        }
        for each in found
    ]
    print_table(rows, "No sweeps.")


@group.command()
@connected
def show(
    client: "Client",
    sweep: Name,
    csv: Annotated[
        bool, typer.Option("--csv", description="A grid's table, or the trials.")
    ] = False,
    json: Json = False,
) -> None:
    """Show a sweep's trials, the best one, and a grid's table."""
    sweep_id = find_sweep(client, sweep)
    if csv:
        return write(client.sweep_csv(sweep_id))
    (print_json if json else _print_sweep)(client.sweep(sweep_id))


@group.command("watch")
@connected
def watch_sweep(client: "Client", sweep: Name, json: Json = False) -> None:
    """Tell how each trial fares, and exit as the sweep ends. Ctrl-C leaves it running."""
    _follow(client, find_sweep(client, sweep), json)


@group.command()
@connected
def cancel(client: "Client", sweep: Name) -> None:
    """End a sweep and its trials, keeping their checkpoints."""
    print_line(f"{client.cancel_sweep(find_sweep(client, sweep))['id']} cancelled")


@group.command()
@connected
def delete(
    client: "Client",
    sweep: Name,
    jobs: Annotated[
        bool, typer.Option("--jobs", description="Its jobs and their files too.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Remove a sweep that has ended."""
    sweep_id = find_sweep(client, sweep)
    confirm_deletion(f"sweep {sweep_id}{' with all of its jobs' * jobs}", yes)
    client.delete_sweep(sweep_id, jobs=jobs)
    print_line(f"{sweep_id} deleted")


def _follow(client: "Client", sweep_id: str, json: bool) -> None:
    told = set()
    try:
        while (sweep := client.sweep(sweep_id))["status"] not in FINAL:
            for trial in sweep["trials"]:
                if (state := (trial["number"], trial["status"])) not in told:
                    told.add(state)
                    row = _trial_row(sweep, trial).items()
                    say("  ".join(f"{key} {value}" for key, value in row if value))
            time.sleep(WATCH_SECONDS)
    except KeyboardInterrupt:
        say(f"The sweep goes on. `traindock sweeps cancel {sweep_id}` ends it.")
        raise
    (print_json if json else _print_sweep)(sweep)
    raise typer.Exit(status_of(sweep["status"]))


def _print_sweep(sweep: Sweep) -> None:
    error, trials = sweep["error"], sweep["trials"]
    used, full = sum(t["step"] for t in trials), sum(t["total_steps"] or 0 for t in trials)
    print_fields(
        {
            "id": sweep["id"],
            "name": sweep["name"],
            "status": sweep["status"],
            "error": error and f"{error['code']}: {error['message']}",
            "warning": sweep["warning"],
            "metric": f"{sweep['metric']} ({sweep['goal']})",
            "trials": f"{sweep['ended_trials']} of {sweep['total_trials']} ended",
            "steps": f"{used} of {full} ({used / full:.0%})" if full else None,
            "best": sweep["best"] and f"{sweep['best']} ({_number(sweep['best_value'])})",
        }
    )
    table = [
        wording.values(row["params"]) | {"mean ± std": _spread(row["scores"].get(sweep["metric"]))}
        for row in sweep["table"] or []
    ]
    for rows in [_trial_row(sweep, trial) for trial in trials], table:
        write("\n" * bool(rows))
        print_table(rows)


def _trial_row(sweep: Sweep, trial: Trial) -> dict[str, object]:
    error, is_best = trial["error"], trial["job"] and trial["job"] == sweep["best"]
    return {
        "trial": trial["number"],
        "status": trial["status"],
        "job": trial["job"],
        **wording.values(trial["params"]),
        "step": trial["step"] or None,
        "value": _number(trial["value"]),
        "note": error["code"] if error else "best" if is_best else None,
    }


def _number(value: float | None) -> str | None:
    return None if value is None else wording.value(value)


def _spread(spread: Spread | None) -> str:
    if spread is None:
        return "none"
    std = "" if spread["std"] is None else f" ± {spread['std']:.2g}"
    return f"{wording.value(spread['mean'])}{std} (n={spread['count']})"
