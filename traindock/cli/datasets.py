"""`datasets` and its commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from traindock.cli import wording
from traindock.cli.options import (
    Json,
    Yes,
    confirm_deletion,
    connected,
    dataset_names,
    trainer_names,
)
from traindock.cli.terminal import print_json, print_line, print_table, transfer_bar
from traindock.types import Dataset, Model

if TYPE_CHECKING:
    from traindock.client import Client

cli = typer.Typer(
    name="datasets", description="List, upload, register, generate and delete datasets."
)

NewName = Annotated[str, typer.Argument(description="What jobs will know it by.")]


def print_created(created: Dataset | Model, json: bool) -> None:
    if json:
        return print_json(created)
    print_line(created["name"])


@cli.callback(invoke_without_command=True)
@cli.command("list")
@connected
def list_datasets(client: "Client", json: Json = False) -> None:
    """List them; the default."""
    found = client.datasets()
    if json:
        return print_json(found)
    rows = [
        {
            "name": each["name"],
            "source": each["source"],
            "path": each["path"],
            "owner": each["owner"],
            "age": wording.ago(each["created_at"]),
        }
        for each in found
    ]
    print_table(rows, "No datasets.")


@cli.command()
@connected
def upload(
    client: "Client",
    path: Annotated[Path, typer.Argument(description="A local folder, zip or tar.")],
    name: Annotated[
        str | None, typer.Argument(description="Default: one made from its content.")
    ] = None,
    json: Json = False,
) -> None:
    """Upload a folder or an archive."""
    with transfer_bar() as bar:
        dataset = client.upload_dataset(path, name, on_progress=bar)
    print_created(dataset, json)


@cli.command()
@connected
def register(
    client: "Client",
    path: Annotated[
        Path, typer.Argument(description="A folder that the server and workers can read.")
    ],
    name: NewName,
    follow_links: Annotated[
        bool,
        typer.Option("--follow-links", description="Let members use it though links lead out."),
    ] = False,
    json: Json = False,
) -> None:
    """Name a folder, which is then used in place."""
    dataset = client.register_dataset(name, str(path.absolute()), follow_links=follow_links)
    print_created(dataset, json)


@cli.command()
@connected
def sample(
    client: "Client",
    trainer: Annotated[
        str, typer.Argument(description="What it is for.", autocompletion=trainer_names)
    ],
    name: NewName,
    json: Json = False,
) -> None:
    """Generate data to try a trainer on."""
    print_created(client.sample_dataset(name, trainer), json)


@cli.command()
@connected
def delete(
    client: "Client",
    name: Annotated[str, typer.Argument(autocompletion=dataset_names)],
    yes: Yes = False,
) -> None:
    """Remove an upload or a sample, or forget a registered folder."""
    confirm_deletion(f"the dataset {client.dataset(name)['name']}", yes)
    client.delete_dataset(name)
    print_line(f"{name} deleted")
