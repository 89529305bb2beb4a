"""The manual's examples, run as they stand, but with the `tiny` preset on the tests' server."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.daemons import COMMAND
from tests.support.needs import missing

ROOT = Path(__file__).parents[2]


def examples(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return re.sub(r"\bsmall\b", "tiny", "".join(blocks))


@pytest.fixture(autouse=True)
def files(client, words):
    """What the pages suppose that a reader has. The datasets that they make are removed."""
    Path("receipts").symlink_to(words)
    shutil.copy(next(words.rglob("*.jpg")), "crop.png")
    shutil.make_archive("signs", "zip", words)
    before = client.datasets()
    yield
    for dataset in client.datasets():
        if dataset not in before:
            client.delete_dataset(dataset["name"])


@pytest.fixture
def shell(client, server):
    """Runs a page's commands in one shell until one fails, and gives what they printed."""
    program = Path(".venv/bin/traindock").absolute()
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec {shlex.join(COMMAND)} "$@"\n')
    program.chmod(0o700)

    def run(page):
        script = examples(page, "sh").replace("localhost:8000", server.url)
        ran = subprocess.run(
            ["bash", "-euxo", "pipefail", "-c", script],
            env=os.environ | {"PATH": f"{program.parent}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr[-2000:]
        return ran.stdout

    return run


def test_the_readme_leads_to_a_model(shell):
    shell("README.md")
    assert Path("model.safetensors").exists()


def test_the_walk_with_curl_runs(shell):
    if not shutil.which("jq"):
        missing("jq is not installed")
    printed = shell("docs/api.md")
    assert "event: end" in printed and '"test/accuracy"' in printed and '"confidence"' in printed


def test_the_command_lines_examples_run(shell):
    Path("job.yaml").write_text(examples("docs/cli.md", "yaml"))
    assert "crop.png" in shell("docs/cli.md")
    assert Path("model.safetensors").exists() and list(Path().glob("*/previews"))


def test_the_clients_examples_run(capsys):
    names = {}
    exec(examples("docs/python.md", "python"), names)
    names["client"].close()
    assert "train/loss" in names["frame"] and names["job"]["id"] in names["curves"]
    assert "crop.png" in capsys.readouterr().out and Path("model.safetensors").exists()
