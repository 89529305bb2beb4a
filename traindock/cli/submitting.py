"""`submit`, and `trainers` for what can be submitted."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from traindock.cli import wording
from traindock.cli.options import (
    Data,
    DryRun,
    Json,
    Settings,
    Watch,
    connected,
    dataset_names,
    trainer_names,
)
from traindock.cli.terminal import (
    print_fields,
    print_json,
    print_line,
    print_table,
    say,
    transfer_bar,
)
from traindock.errors import ApiError, TraindockError

if TYPE_CHECKING:
    from traindock.client import Client

cli = typer.Typer()


def build_request(
    client: "Client", request: dict[str, Any], settings: list[str] | None
) -> dict[str, Any]:
    from traindock.cli.job_files import apply_setting
    from traindock.cli.value_types import FIELDS, with_types

    for key in request:
        if key not in FIELDS and key != "config":
            known = get_close_matches(key.lower(), [*FIELDS, "config"], n=1)
            hint = f"did you mean {known[0]!r}?" if known else "training settings go under `config`"
            raise TraindockError(f"{key}: unknown key; {hint}")
    for setting in settings or []:
        apply_setting(request, setting)
    return with_types(request, client.trainers())


@cli.command()
@connected
def submit(
    client: "Client",
    file: Annotated[
        Path | None, typer.Argument(description="The job as YAML or JSON; - is the standard input.")
    ] = None,
    settings: Settings = None,
    data: Data = None,
    trainer: Annotated[
        str | None,
        typer.Option(description="One of `traindock trainers`.", autocompletion=trainer_names),
    ] = None,
    dataset: Annotated[
        str | None,
        typer.Option(description="One that the server has.", autocompletion=dataset_names),
    ] = None,
    preset: Annotated[str | None, typer.Option(description="A recipe, such as small.")] = None,
    name: Annotated[str | None, typer.Option(description="What to call the job.")] = None,
    watch: Watch = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Queue a job, and print its id."""
    from traindock.cli.job_files import read_job_file

    flags = {"trainer": trainer, "dataset": dataset, "preset": preset, "name": name}
    given = {key: value for key, value in flags.items() if value is not None}
    if not (file or given or settings):
        raise TraindockError("give a job file, or --trainer with --dataset or --data")
    if data and dataset:
        raise TraindockError("give either --data or --dataset")
    request = build_request(client, (read_job_file(file) if file else {}) | given, settings)
    if not supply_data(client, request, data, lambda job: client.check(**job), dry_run=dry_run):
        return
    if dry_run:
        resolved = client.check(**request)
        return print_json(resolved) if json else print_fields(dict(wording.settings(resolved)))
    job = client.submit(**request)
    if not json:
        print_line(job["id"])
    if watch:
        from traindock.cli.watching import watch_to_the_end

        raise watch_to_the_end(client, job, json=json)
    if json:
        print_json(job)


def supply_data(
    client: "Client",
    request: dict[str, Any],
    data: Path | None,
    check: Callable[[dict[str, Any]], object],
    *,
    dry_run: bool,
) -> bool:
    """Upload any `data` as the job's dataset. Returns whether to go on."""
    if not data:
        if re.match(r"[.~]|[^/]+/", local := str(request.get("dataset"))):
            raise TraindockError(f"the server cannot see {local}; upload it with --data {local}")
        return True
    data.expanduser().stat()
    try:  # So that a mistyped key is refused before a long upload, not after it.
        check(request | {"dataset": "not uploaded yet"})
    except ApiError as error:
        if {each["path"].removeprefix("job.") for each in error.errors} != {"dataset"}:
            raise
    if dry_run:
        say("The job's settings are sound. A dry run neither uploads nor checks --data.")
        return False
    with transfer_bar() as bar:
        request["dataset"] = client.upload_dataset(data, on_progress=bar)["name"]
    say(f"dataset {request['dataset']}")
    return True


@cli.command()
@connected
def trainers(client: "Client", json: Json = False) -> None:
    """List the trainers and their presets."""
    found = client.trainers()
    if json:
        return print_json(found)
    print_table(
        [
            {
                "trainer": each["name"],
                "about": each["summary"],
                "presets": " ".join(each["presets"]),
            }
            for each in found
        ]
    )
