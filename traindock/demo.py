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

from traindock.cli.terminal import print_table, write
from traindock.cli.watching import watch
from traindock.client import Client
from traindock.installation import SERVER_PACKAGES, require
from traindock.types import JobRequest

JOB: JobRequest = {
    "trainer": "text_recognition",
    "dataset": "words",
    "preset": "small",
    "config": {"steps": 800},
}
NEXT_STEPS = """\
To go on, start a server of your own:

  {command} serve

and in another terminal give it a folder with a gt_train.txt of `image<TAB>label` lines:

  {command} submit --trainer text_recognition --preset small --data ./folder --watch
"""


def run_demo() -> int:
    require(*SERVER_PACKAGES)
    with tempfile.TemporaryDirectory(prefix="traindock-demo-") as home, _server(home) as client:
        write(f"Started a server at {client.url}. Generating word images.\n")
        client.sample_dataset("words", "text_recognition")
        write(f"POST /jobs {json.dumps(JOB)}\n")
        job = client.submit(**JOB)
        end = watch(client, job)
        if end["status"] != "succeeded" or not (result := end["result"]):
            write(client.log(job, tail=30))
            return 1
        samples, accuracy = result["test/samples"], result["test/accuracy"]
        write(f"\nAccuracy on {samples} unseen words: {accuracy:.1%}\n\n")
        readings = client.read_artifact(job, f"previews/readings/{result['best_step']:09d}.txt")
        header, *rows = (line.split("\t") for line in readings.decode().splitlines())
        print_table([dict(zip(header, row, strict=True)) for row in rows[:6]])
    write(f"\n{NEXT_STEPS.format(command=_command())}")
    return 0


def _command() -> str:
    script = os.path.join(os.path.dirname(sys.executable), "traindock")
    return "traindock" if shutil.which("traindock") == script else os.path.relpath(script)


@contextmanager
def _server(home: str) -> Iterator[Client]:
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
            with Client(ready.split()[-1], token, reconnect_seconds=0) as client:
                yield client
        finally:
            server.terminate()
            server.wait()
