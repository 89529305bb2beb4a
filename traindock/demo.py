"""A first job from start to finish, through the HTTP API alone."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

JOB = {
    "trainer": "text_recognition",
    "dataset": "words",
    "preset": "small",
    "config": {"steps": 800},
}
NEXT_STEPS = """\
To go on, start a server of your own:

  {command} serve

and in another terminal give it a folder with a gt_train.txt of `image<TAB>label` lines:

  curl localhost:8000/jobs -H "Authorization: Bearer $({command} token)" \\
    -d '{{"trainer": "text_recognition", "dataset": "/path/to/folder", "preset": "small"}}'
"""


def run_demo() -> int:
    console = Console(highlight=False, markup=False)
    with tempfile.TemporaryDirectory(prefix="traindock-demo-") as home, _server(home) as api:
        console.print(f"Started a server at {api.base_url}. Generating word images.")
        _call(api, "/datasets", {"name": "words", "sample": "text_recognition"})
        console.print(f"POST /jobs {json.dumps(JOB)}", soft_wrap=True)
        job_id = _call(api, "/jobs", JOB)["id"]
        end = _watch(api, job_id, console)
        if end["status"] != "succeeded":
            console.print(api.get(f"/jobs/{job_id}/logs?tail=30").text)
            return 1
        result = end["result"]
        console.print(
            f"\nAccuracy on {result['test/samples']} unseen words: {result['test/accuracy']:.1%}\n",
            style="bold",
        )
        path = f"previews/readings/{result['best_step']:09d}.txt"
        header, *rows = (
            api.get(f"/jobs/{job_id}/artifacts/{path}").raise_for_status().text.splitlines()
        )
        table = Table(*header.split("\t"), box=None)
        for row in rows[:6]:
            table.add_row(*row.split("\t"))
        console.print(table, "")
    console.print(NEXT_STEPS.format(command=_command()), soft_wrap=True)
    return 0


def _command() -> str:
    script = os.path.join(os.path.dirname(sys.executable), "traindock")
    return "traindock" if shutil.which("traindock") == script else os.path.relpath(script)


@contextmanager
def _server(home: str) -> Iterator[httpx.Client]:
    token = secrets.token_urlsafe()
    # None of the user's own settings, so that the demo cannot touch their database.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TRAINDOCK_")}
    with (
        open(f"{home}/server.log", "w+") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "traindock", "serve", "--port", "0", "--home", home],
            env=environment | {"TRAINDOCK_ADMIN_TOKEN": token},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as server,
    ):
        try:
            assert server.stdout
            if not (ready := server.stdout.readline()):
                log.seek(0)
                sys.exit(log.read())
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(
                base_url=ready.split()[-1], headers=headers, timeout=120, trust_env=False
            ) as api:
                yield api
        finally:
            server.terminate()
            server.wait()


def _call(api: httpx.Client, path: str, body: dict[str, Any]) -> Any:
    return api.post(path, json=body).raise_for_status().json()


def _watch(api: httpx.Client, job_id: str, console: Console) -> Any:
    """Show the job's events as a progress bar. Returns the last one."""
    columns = (
        "{task.description:<10}",
        BarColumn(),
        MofNCompleteColumn(),
        "{task.fields[loss]}",
        TimeElapsedColumn(),
    )
    with (
        Progress(*columns, console=console, refresh_per_second=4) as bar,
        api.stream("GET", f"/jobs/{job_id}/events") as stream,
    ):
        task, event, loss = bar.add_task("starting", total=None, loss=""), "", ""
        for line in stream.iter_lines():
            field, _, value = line.partition(": ")
            event = value if field == "event" else event
            if field != "data":
                continue
            data = json.loads(value)
            if event == "progress":
                bar.update(
                    task,
                    description=data["phase"],
                    completed=data["step"],
                    total=data["total_steps"],
                )
            elif event == "metrics" and "train/loss" in data["values"]:
                loss = f"loss {data['values']['train/loss']:.3f}"
                bar.update(task, loss=loss)
            elif event == "metrics" and "validation/accuracy" in data["values"]:
                accuracy = data["values"]["validation/accuracy"]
                console.print(f"step {data['step']:>5}  {loss}  validation accuracy {accuracy:.1%}")
            elif event == "end":
                bar.update(task, description=data["status"])
                return data
    sys.exit("the server stopped before the job had ended")
