"""What a job gives: `download`, `predict` and `export`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from traindock.cli import wording
from traindock.cli.exits import FAILED
from traindock.cli.options import (
    JobName,
    Json,
    Settings,
    connected,
    find_job,
    find_weights,
    job_ids,
)
from traindock.cli.submitting import build_request
from traindock.cli.terminal import print_json, print_line, print_table, say, transfer_bar
from traindock.errors import ApiError, TraindockError

if TYPE_CHECKING:
    from traindock.client import Client

cli = typer.Typer()

MATCHES_SHOWN = 3

Weights = Annotated[
    str,
    typer.Argument(description="A model, or a job with any @checkpoint.", autocompletion=job_ids),
]


@cli.command()
@connected
def download(
    client: "Client",
    job: JobName,
    artifacts: Annotated[
        list[str] | None,
        typer.Argument(description="Paths, folders or globs, in place of the weights."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", description="A folder or, for weights alone, a file."),
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(description="best (the default), last or a step.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", description="Weights and all artifacts.")
    ] = False,
    listing: Annotated[
        bool, typer.Option("--list", description="Only list what there is.")
    ] = False,
    json: Json = False,
) -> None:
    """Save a job's weights or artifacts."""
    from traindock.downloads import inside

    found = client.job(find_job(client, job))
    if listing:
        return _list_files(client, found["id"], json)
    training = found["kind"] == "train"
    patterns = ["*"] if everything or not (artifacts or training) else artifacts
    which: Any = checkpoint or "best"
    saved = []
    with transfer_bar() as bar:
        if patterns:
            folder = Path(output) if output else inside(Path(), found["id"])
            saved = client.download_artifacts(found, folder, patterns, on_progress=bar)
            if not saved:
                hint = f"`traindock download {found['id']} --list` shows what it has"
                raise TraindockError(f"no artifact matches {' '.join(patterns)}; {hint}")
            output = f"{folder}/"
        if checkpoint or not patterns or (everything and client.checkpoints(found)):
            # As for artifacts, `-o runs` is a folder even if it is yet to be made.
            to = output if output and Path(output).suffix else f"{output or '.'}/"
            saved.append(client.download_weights(found, to, checkpoint=which, on_progress=bar))
    _print_saved(saved, json)


def _print_saved(saved: list[Path], json: bool) -> None:
    if json:
        return print_json(list(map(str, saved)))
    for file in saved:
        print_line(file)


def _list_files(client: "Client", job_id: str, json: bool) -> None:
    checkpoints, artifacts = client.checkpoints(job_id), client.artifacts(job_id)
    if json:
        return print_json({"checkpoints": checkpoints, "artifacts": artifacts})
    weights = [
        {
            "file": f"--checkpoint {each['step']}",
            "note": " ".join(["best"] * each["best"] + ["last"] * each["last"]),
        }
        for each in checkpoints
    ]
    others = [{"file": each["path"], "size": wording.size(each["size"])} for each in artifacts]
    print_table([*weights, *others], "The job has no files yet.")


@cli.command()
@connected
def predict(
    client: "Client",
    weights: Weights,
    inputs: Annotated[
        list[Path] | None, typer.Argument(description="Local files, folders, or one archive.")
    ] = None,
    prompt: Annotated[str | None, typer.Option("--prompt", "-p", description="Or a text.")] = None,
    settings: Settings = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", description="A folder to save the outputs in.")
    ] = None,
    json: Json = False,
) -> None:
    """Get a model's answer for local files or a prompt."""
    config = _config_of(client, settings, "predict")
    with transfer_bar() as bar:
        try:
            answer = client.predict(
                find_weights(client, weights),
                *inputs or (),
                prompt=prompt,
                config=config,
                timeout_seconds=3600,
                on_progress=bar,
            )
        except ApiError as error:
            if not re.match("job [0-9a-f]{12}: ", error.detail):
                raise
            say(f"traindock: {error}")
            raise typer.Exit(FAILED) from None
        if output:
            client.download_artifacts(answer["job"], output, on_progress=bar)
    if json:
        return print_json(answer)
    print_table(_rows_of(answer["answers"]))
    say("  ".join(map(" ".join, wording.values(answer["result"]).items())), "dim")
    where = f"are in {output}" if output else f"come with `traindock download {answer['job']}`"
    say(f"The full outputs ({', '.join(list(answer['files'])[:3])}) {where}.", "dim")


@cli.command()
@connected
def export(
    client: "Client",
    weights: Weights,
    output: Annotated[Path, typer.Option("--output", "-o", description="A folder.")] = Path(
        "exported"
    ),
    settings: Settings = None,
    json: Json = False,
) -> None:
    """Save a model as ONNX, with its preprocessing and an example."""
    from traindock.cli.watching import watch_to_the_end
    from traindock.client.exports import EXPORTED

    config = _config_of(client, settings, "export")
    job = client.submit(kind="export", weights=find_weights(client, weights), config=config)
    if (ended := watch_to_the_end(client, job, json=False)).exit_code:
        raise ended
    with transfer_bar() as bar:
        saved = client.download_artifacts(job, output, EXPORTED, on_progress=bar)
    _print_saved(saved, json)


def _config_of(client: "Client", settings: list[str] | None, command: str) -> dict[str, Any]:
    request = build_request(client, {}, settings) if settings else {}
    if other := sorted(request.keys() - {"config"}):
        raise TraindockError(f"{command} takes only config values, not {other[0]}")
    return dict(request.get("config", {}))


def _rows_of(rows: list[dict[str, Any]]) -> list[dict[str, str]]:
    """A row for each of a query's nearest matches."""
    if rows and "matches" in rows[0]:
        rows = [
            {"query": query["file"], "rank": rank, **match}
            for query in rows
            for rank, match in enumerate(query["matches"][:MATCHES_SHOWN], 1)
        ]
    return [{key: text or '""' for key, text in wording.values(row).items()} for row in rows]
