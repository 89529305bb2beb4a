"""`new-trainer` and `check-trainer`."""

import pytest
from typer.testing import CliRunner

from tests.plugins.conftest import SAMPLES
from tests.support.tasks import make_task
from tests.support.toys import toy, write_sample
from traindock.checking import check_descriptor
from traindock.cli import cli
from trainers.engine.contract import check_trainer
from trainers.engine.diagnosis import diagnose
from trainers.engine.plugins import load_plugin

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def test_a_new_trainer_passes_its_check_and_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = dict.fromkeys(["CUDA_VISIBLE_DEVICES", "PYTHONSAFEPATH"])
    runner = CliRunner(env=environment)
    assert runner.invoke(cli, ["new-trainer", "config"]).exit_code == 0
    checked = runner.invoke(cli, ["check-trainer", "config.py"])
    assert checked.exit_code == 0 and checked.output.count("  ok  ") == 3, checked.output
    assert "note" not in checked.output
    (tmp_path / "config.py").write_text("mine")
    for name in "config", "reid", "../up":
        assert runner.invoke(cli, ["new-trainer", name]).exit_code == 2
    checked = runner.invoke(cli, ["check-trainer", str((tmp_path / "config.py").rename("b.py"))])
    assert checked.exit_code == 1 and "NameError" in checked.output


def test_the_gan_in_the_docs_keeps_the_contract(tmp_path):
    page = (SAMPLES.parents[2] / "docs/own-trainers.md").read_text()
    (file := tmp_path / "gan.py").write_text(page.split("```python\n")[-1].partition("```")[0])
    check_trainer(load_plugin(str(file)).descriptors["gan"], tmp_path)


def test_a_failed_check_names_the_attribute(capsys):
    assert not check_descriptor(load_plugin(str(SAMPLES)).descriptors["counts"], None)
    said = capsys.readouterr().out
    assert "differs from an unbroken one" in said and "`step` changes `self.seen`" in said


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("counts_globally", "`step` changes `CALLS`"),
        ("owns_a_generator", "it changes `dataset.rng`"),
        ("shuffles_globally", "`plan` draws from NumPy's global generator"),
    ],
)
def test_what_breaks_a_resume_is_named(task_of, name, finding):
    assert finding in diagnose(task_of(name))[0]


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("HidesACounter", "`step` changes `self.counter`"),
        ("HidesItsTable", "`step` changes `self.table`"),
        ("HidesAGenerator", "`plan` draws from `self.generator`"),
        ("Gan", None),
        ("MemoryTable", None),
    ],
)
def test_a_full_trainer_is_diagnosed_too(tmp_path, name, finding):
    write_sample(tmp_path, 120)
    findings = diagnose(make_task(toy(name), tmp_path, tmp_path))
    assert finding in findings[0] if finding else not findings
