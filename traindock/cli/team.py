"""`workers` and `tokens`, and their commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from traindock.cli import wording
from traindock.cli.options import Json, completing, connected
from traindock.cli.terminal import print_json, print_line, print_table, say
from traindock.types import Device, Plugin, Role, Worker

if TYPE_CHECKING:
    from traindock.client import Client

workers = typer.Typer(name="workers", description="List, drain and resume workers.")
tokens = typer.Typer(name="tokens", description="List, create and revoke a team's tokens.")

worker_names = completing(lambda client: (each["name"] for each in client.workers()))
token_names = completing(lambda client: (each["name"] for each in client.tokens()))
WorkerName = Annotated[str, typer.Argument(autocompletion=worker_names)]


def _device_row(worker: Worker, device: Device) -> dict[str, object]:
    """A CPU slot shows its machine's load."""
    percent, used, memory = device["percent"], device["memory_used_gb"], device["memory_gb"]
    if device["type"] == "cpu":
        percent, used, memory = worker["cpu_percent"], worker["memory_used_gb"], worker["memory_gb"]
    return {
        "worker": worker["name"],
        "status": worker["status"],
        "device": device["name"],
        "about": device["model"],
        "busy": None if percent is None else f"{percent:.0f}%",
        "memory": f"{used or 0:.1f}/{memory:.0f} GB" if memory else None,
        "jobs": " ".join(device["jobs"]) or "another program" * device["foreign"],
    }


def _plugin_row(worker: Worker, plugin: Plugin) -> dict[str, object]:
    return {
        "worker": worker["name"],
        "plugin": plugin["source"],
        "trainers": " ".join(plugin["trainers"]),
        "version": "broken" if plugin["error"] else plugin["version"] or "loading",
    }


def _print_workers(found: list[Worker]) -> None:
    rows = [_device_row(worker, device) for worker in found for device in worker["devices"]]
    print_table(rows, "No worker is running.")
    plugins = [_plugin_row(worker, plugin) for worker in found for plugin in worker["plugins"]]
    if plugins:
        print_line("")
        print_table(plugins)
    for worker in found:
        for plugin in worker["plugins"]:
            if plugin["error"]:
                say(f"{worker['name']}: {plugin['source']}: {plugin['error']}", "red")


@workers.callback(invoke_without_command=True)
@workers.command("list")
@connected
def list_workers(client: "Client", json: Json = False) -> None:
    """List them with their devices and plugins; the default."""
    (print_json if json else _print_workers)(client.workers())


@workers.command()
@connected
def drain(
    client: "Client",
    name: WorkerName,
    preempt: Annotated[
        bool, typer.Option("--preempt", description="Send its jobs back to the queue.")
    ] = False,
    json: Json = False,
) -> None:
    """Have a worker take no more jobs."""
    worker = client.drain_worker(name, preempt=preempt)
    print_json(worker) if json else _print_workers([worker])


@workers.command()
@connected
def resume(client: "Client", name: WorkerName, json: Json = False) -> None:
    """Have a drained worker take jobs again."""
    worker = client.resume_worker(name)
    print_json(worker) if json else _print_workers([worker])


@tokens.callback(invoke_without_command=True)
@tokens.command("list")
@connected
def list_tokens(client: "Client", json: Json = False) -> None:
    """List them; the default."""
    found = client.tokens()
    if json:
        return print_json(found)
    rows = [
        {
            "name": each["name"],
            "role": each["role"],
            "owner": each["owner"],
            "max priority": each["max_priority"],
            "max devices": each["max_devices"],
            "age": wording.ago(each["created_at"]),
        }
        for each in found
    ]
    print_table(rows, "No tokens but the server's own.")


@tokens.command()
@connected
def create(
    client: "Client",
    name: str,
    role: Annotated[Role, typer.Option(description="What it may do.")] = "member",
    owner: Annotated[
        str | None, typer.Option(description="Whose its jobs are; default its name.")
    ] = None,
    max_priority: Annotated[
        int | None, typer.Option(description="The highest that it may give.")
    ] = None,
    max_devices: Annotated[
        int | None, typer.Option(description="The most for its owner at once.")
    ] = None,
    json: Json = False,
) -> None:
    """Create a token, and print it."""
    created = client.create_token(
        name, role, owner=owner, max_priority=max_priority, max_devices=max_devices
    )
    if json:
        return print_json(created)
    print_line(created["token"])
    say("It is shown only this once.", "dim")


@tokens.command()
@connected
def revoke(
    client: "Client", name: Annotated[str, typer.Argument(autocompletion=token_names)]
) -> None:
    """Stop a token from working. Its jobs go on."""
    client.revoke_token(name)
    print_line(f"{name} revoked")
