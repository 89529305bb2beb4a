"""Where traindock cannot work, it says so in one line. `make dist` checks the wheel itself."""

import os
import subprocess
import sys

import pytest

from tests.support.daemons import environment
from traindock.installation import ROOT
from trainers.engine.plugins import load_plugin
from trainers.errors import BrokenPlugin

#: Windows has none of these modules. The libraries have chosen their system before this.
AS_WINDOWS = """
import sys, httpx, platformdirs, psutil, rich.console, typer, zoneinfo
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd"]))
from traindock.cli import cli
sys.platform = "win32"
cli()
"""


def python(*arguments, folder, path=(ROOT,)):
    env = environment(home=folder / "home", PYTHONPATH=os.pathsep.join(map(str, path)))
    env.pop("PYTHONSAFEPATH", None)
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "trainers").mkdir()
    for name in "app.py", "trainers/__init__.py":
        (tmp_path / name).write_text("raise SystemExit('a file of the user ran')")
    return tmp_path


def test_files_in_the_current_folder_hide_nothing(folder):
    ran = python("-m", "traindock", "token", folder=folder)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_a_file_on_the_import_path_is_named_and_not_run(folder):
    ran = python("-m", "traindock", "serve", "--port", "0", folder=folder, path=[folder, ROOT])
    line = f"traindock: {folder}/app.py hides traindock's own package 'app'; rename it\n"
    assert (ran.returncode, ran.stderr) == (2, line)


def test_a_script_beside_them_has_the_client_and_is_told_why_it_has_no_more(folder):
    ran = python("-c", "import traindock; print(traindock.Client); traindock.load", folder=folder)
    assert "Client" in ran.stdout
    assert ran.stderr.endswith("/trainers hides traindock's own package 'trainers'; rename it\n")


def test_a_plugin_is_told_which_neighbour_it_cannot_import(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (plugin := folder / "neighbourly.py").write_text("from trainers.own import Network")
    with pytest.raises(BrokenPlugin, match=f"own package 'trainers' hides {folder}/trainers;"):
        load_plugin(str(plugin))


def test_on_windows_the_server_is_refused_in_one_line(tmp_path):
    (line,) = python("-c", AS_WINDOWS, "serve", "--port", "0", folder=tmp_path).stderr.splitlines()
    assert "run it in WSL" in line
