"""What takes a real process: a terminal, signals, completion and TensorBoard."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from tests.client.conftest import ENDLESS
from tests.client.stand_in import stand_in
from tests.support.daemons import COMMAND
from tests.support.services import eventually


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([*COMMAND, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(screen, text):
    seen = b""
    while text.encode() not in seen:
        seen += os.read(screen.fileno(), 4096)
    return seen


def test_help_loads_nothing_slow():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "traindock", "--help"],
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "tensorboard" in ran.stdout and "typer" in loaded
    assert not loaded & {"httpx", "rich", "yaml", "pydantic", "app", "workers", "trainers"}


def test_ctrl_c_in_watch_leaves_the_job_running(client, submit):
    job, (ours, theirs) = submit(config=ENDLESS), pty.openpty()
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with (
        open(ours, "rb") as screen,
        running("watch", job["id"], stderr=theirs, env=terminal) as ran,
    ):
        os.close(theirs)
        assert "━".encode() in read_until(screen, "/1000000  loss")
        ran.send_signal(signal.SIGINT)
        assert b"\x1b[?25h" in read_until(screen, "goes on")  # The cursor is back.
        assert ran.wait() == 130
    now = client.job(job)
    assert (now["status"], now["stopping"]) == ("running", None)


def test_watch_tells_why_a_job_waits_and_streams_json(client, park):
    job = park()
    with running("watch", job["id"], stderr=subprocess.PIPE, text=True) as watching:
        assert watching.stderr.readline() == f"queued, waiting for {job['waiting_for']}\n"
        with running("watch", job["id"], "--json", stdout=subprocess.PIPE) as streaming:
            assert json.loads(streaming.stdout.readline())["status"] == "queued"
            client.delete(job)
            assert json.loads(streaming.stdout.readline())["status"] == "deleted"
            assert watching.wait() == streaming.wait() == 3


def test_logs_and_errors_cannot_steer_the_terminal(traindock):
    text, shown = "\x1b]0;title\x07\x9b2J [red]é", "\\x1b]0;title\\x07\\x9b2J [red]é"
    problem = {"code": "odd", "detail": text}, 409, {"Content-Type": "application/problem+json"}
    answers = [(f"{text}\r\n\tnext\rlast\n".encode(),), problem]
    with stand_in(lambda request: request.send(*answers.pop(0))) as odd:
        command = "logs", "0123456789ab", "--url", odd.url
        assert traindock(*command).stdout_bytes.decode() == f"{shown}\n\tnext\nlast\n"
        assert traindock(*command, status=2).stderr == f"traindock: {shown}\n"


def test_a_table_fits_a_terminal_and_keeps_ids_and_names_whole(park):
    job, (ours, theirs) = park(name="[red]a[/x] \x9b2J"), pty.openpty()
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "70"}
    with open(ours, "rb") as screen, running("jobs", job["id"], stdout=theirs, env=terminal):
        os.close(theirs)
        shown = re.sub(r"\x1b\[[0-9;]*m", "", read_until(screen, "running").decode())
    assert f"{job['id']}  [red]a[/x] \\x9b2J  queued" in shown
    assert max(map(len, shown.splitlines())) <= 70


def test_the_shell_completes_commands_and_job_ids(trained):
    def offers(line, **settings):
        words = {"COMP_WORDS": f"traindock {line}", "COMP_CWORD": str(len(line.split()))}
        asking = os.environ | words | settings | {"_TRAINDOCK_COMPLETE": "complete_bash"}
        return subprocess.check_output(COMMAND, env=asking, text=True).split()

    assert offers("sub") == ["submit"]
    assert offers(f"watch {trained['id'][:8]}") == [trained["id"]]
    assert offers(f"watch {trained['id'][:8]}", TRAINDOCK_TOKEN="wrong") == []


def test_tensorboard_shows_a_job_and_keeps_up_with_it(client, submit, tmp_path):
    job = client.wait(submit(name="../a run", config={"steps": 10, "log_every": 5}))

    def shown_steps():
        wanted = {"run": f"_a run {job['id']}", "tag": "train/loss"}
        with suppress(ValueError):
            answer = httpx.get(f"{url}data/plugin/scalars/scalars", params=wanted, trust_env=False)
            return [step for _, step, _ in answer.json()]

    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"TMPDIR": tmp_path}}
    with running("tensorboard", job["id"], "--port", "0", **options) as board:
        url = board.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        eventually(lambda: shown_steps() == [5, 10])
        client.resume(job, config={"steps": 20})
        eventually(lambda: shown_steps() == [5, 10, 15, 20])
        assert list(tmp_path.glob("traindock-*"))
        board.terminate()
        assert board.wait() == 0
    assert not list(tmp_path.glob("traindock-*"))
