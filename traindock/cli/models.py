"""`models` and its commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from traindock.cli import wording
from traindock.cli.datasets import NewName, print_created
from traindock.cli.options import (
    Json,
    Yes,
    confirm_deletion,
    connected,
    find_weights,
    job_ids,
    model_names,
)
from traindock.cli.terminal import print_fields, print_json, print_line, print_table, transfer_bar

if TYPE_CHECKING:
    from traindock.client import Client

cli = typer.Typer(name="models", description="List, name, upload, download and delete models.")

Name = Annotated[str, typer.Argument(autocompletion=model_names)]


@cli.callback(invoke_without_command=True)
@cli.command("list")
@connected
def list_models(client: "Client", json: Json = False) -> None:
    """List them; the default."""
    found = client.models()
    if json:
        return print_json(found)
    rows = [
        {
            "name": each["name"],
            "trainer": each["trainer"],
            "from": f"{each['job']}@{each['step']}" if each["job"] else each["source"],
            "size": wording.size(each["size"]),
            "owner": each["owner"],
            "age": wording.ago(each["created_at"]),
        }
        for each in found
    ]
    print_table(rows, "No models.")


@cli.command()
@connected
def show(client: "Client", name: Name, json: Json = False) -> None:
    """Show a model's origin, scores and config."""
    model = client.model(name)
    if json:
        return print_json(model)
    known = {key: value for key, value in model.items() if value is not None}
    print_fields(dict(wording.settings(known)))


@cli.command()
@connected
def create(
    client: "Client",
    job: Annotated[
        str, typer.Argument(description="A job, with any @last or @<step>.", autocompletion=job_ids)
    ],
    name: NewName,
    json: Json = False,
) -> None:
    """Name a job's checkpoint, which keeps it for good."""
    print_created(client.create_model(name, find_weights(client, job)), json)


@cli.command()
@connected
def upload(
    client: "Client",
    path: Annotated[
        Path, typer.Argument(description="A weights file, a folder, or an archive of one.")
    ],
    name: NewName,
    json: Json = False,
) -> None:
    """Upload weights."""
    with transfer_bar() as bar:
        model = client.upload_model(path, name, on_progress=bar)
    print_created(model, json)


@cli.command()
@connected
def download(
    client: "Client",
    name: Name,
    output: Annotated[str, typer.Option("--output", "-o", description="A file or a folder.")] = ".",
) -> None:
    """Save a model's file, or a tar of its folder."""
    with transfer_bar() as bar:
        file = client.download_model(name, output, on_progress=bar)
    print_line(file)


@cli.command()
@connected
def delete(client: "Client", name: Name, yes: Yes = False) -> None:
    """Remove a model."""
    confirm_deletion(f"the model {client.model(name)['name']}", yes)
    client.delete_model(name)
    print_line(f"{name} deleted")
