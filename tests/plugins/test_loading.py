"""Loading a plugin, and what the API learns of it."""

import subprocess
import sys
from textwrap import dedent

import pytest
from pydantic import ValidationError

import traindock
from traindock import authoring
from trainers.engine.plugins import (
    check_presets,
    installed_trainer,
    load_plugin,
)
from trainers.errors import BrokenPlugin
from trainers.publication import published_descriptor

TRAINER = """
from traindock import *
from traindock import DatasetTrainer, Field, Reference, StrictModel, TrainerConfig
{before}
class Mine(DatasetTrainer[{config}]):
    name = "mine"
    dataset = compute_loss = None
    {inside}
"""
CONFIG = """
from enum import Enum
from typing import Annotated, Literal

class Act(str, Enum):
    relu = "relu"
    gelu = "gelu"

class Head(StrictModel):
    width: int = Field(8, ge=1, description="Units.")
    act: Act = Act.relu

class Tree(StrictModel):
    children: list["Tree"] = []

class Config(TrainerConfig):
    batch_size: int = Field(4, ge=2)
    head: Head = Head(width=16)
    extra: Head | None = None
    size: tuple[int, int] = (2, 3)
    depths: list[Annotated[int, Field(gt=0)]] = Field(default_factory=lambda: [1], max_length=3)
    costs: dict[str, float] = {}
    mode: Literal["a", "b"] = "a"
    label: str = Field("x", pattern="^[a-z]+$")
    either: int | Literal["auto"] = "auto"
    tree: Tree = Tree()
    trunk: Annotated[str | None, Reference(carried=True)] = None
    model_keys = frozenset({"head"})
"""


def write(folder, before="", inside="", config="TrainerConfig", name="mine.py"):
    (folder / name).write_text(TRAINER.format(before=dedent(before), inside=inside, config=config))
    return str(folder / name)


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    """The plugin's own class, and the API's."""
    path = list(sys.path)
    plugin = load_plugin(write(tmp_path_factory.mktemp("plugin"), CONFIG, config="Config"))
    sys.path[:] = path
    check_presets(plugin)
    return plugin.descriptors["mine"].config, published_descriptor(
        plugin.publications["mine"]
    ).config


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"head": {"act": "gelu"}, "extra": {}, "size": ["4", 5.0], "costs": {"a": 1}, "either": 3},
        {"tree": {"children": [{"children": []}]}, "trunk": "timm/a"},
        {"haed": 1, "head": {"widht": 3}, "optimizer": {"lrr": 1}},
        {"head": {"width": 0, "act": "tanh"}, "extra": {"width": "wide"}, "batch_size": 1},
        {"size": [1], "depths": [1, 0], "costs": {"a": "b"}, "mode": "c", "label": "A"},
        {"depths": [1, 1, 1, 1], "log_every": "often", "costs": {"a": float("nan")}},
        {"epochs": 2},
        {"accumulate": 5},
    ],
)
def test_the_api_resolves_and_refuses_as_the_plugin_does(configs, values):
    def verdict(config):
        try:
            valid = config.model_validate({"steps": 1} | values)
        except ValidationError as error:
            return {each["loc"]: each["msg"] for each in error.errors()}
        return valid.model_dump(mode="json"), valid.references("train", {}), valid.model_keys

    own, published = map(verdict, configs)
    assert published == own


def test_text_that_cannot_be_stored_is_refused(configs):
    with pytest.raises(ValidationError, match="must be Unicode"):
        configs[1].model_validate({"steps": 1, "trunk": "\ud800"})


def test_a_union_has_one_message(configs):
    with pytest.raises(ValidationError, match=r"either\n  Input should be integer or 'auto'"):
        configs[1].model_validate({"steps": 1, "either": "x"})


@pytest.mark.parametrize(
    ("before", "inside", "message"),
    [
        ("1 / 0", "", r"ZeroDivisionError: division by zero \(mine.py line 4\)"),
        ("def (", "", r"SyntaxError.*mine.py, line 4"),
        ("raise SystemExit(3)", "", "exits when imported.*line 4"),
        ("", "name = 'reid'", "built-in trainer's name"),
        ("", "name = 'a b'", "Mine.name: String should match"),
        ("", "del name", "sets name"),
        ("", "del compute_loss", "Mine must define compute_loss"),
        ("", "best = {'loss': 'low'}", "Mine.best.loss: Input should be 'max' or 'min'"),
        ("", "presets = {'tiny': {'step': 1}}", "preset 'tiny': config.step: .*mean 'steps'"),
    ],
)
def test_a_broken_plugin_is_told_what_to_mend(tmp_path, before, inside, message):
    with pytest.raises(BrokenPlugin, match=message):
        check_presets(load_plugin(write(tmp_path, before, inside)))


def test_the_version_covers_the_files_beside_it_that_it_imports(tmp_path):
    (neighbour := tmp_path / "a_neighbour.py").write_text("")
    source = write(tmp_path, "import a_neighbour", name="random.py")
    before = load_plugin(source)
    assert before.files == [source, str(neighbour)]
    neighbour.write_text("# edited")
    after = load_plugin.__wrapped__(source)
    assert after.descriptors["mine"].version != before.descriptors["mine"].version


def test_a_plugin_can_build_on_another_without_offering_it_again(tmp_path):
    write(tmp_path, name="a_base.py")
    child = "from a_base import Mine\nclass Child(Mine):\n    name = 'child'"
    (file := tmp_path / "child.py").write_text(child, "utf-8-sig", newline="\r\n")
    assert list(load_plugin(str(file)).descriptors) == ["child"]


def test_an_installed_package_offers_its_trainer_by_entry_point(tmp_path):
    write(tmp_path, name="a_package.py")
    (info := tmp_path / "a_package-1.dist-info").mkdir()
    (info / "entry_points.txt").write_text("[traindock.trainers]\nmine = a_package:Mine\n")
    sys.path.append(str(tmp_path))
    assert installed_trainer("mine").source == "a_package:Mine"
    with pytest.raises(BrokenPlugin, match="did you mean 'mine'"):
        installed_trainer("mines")


def test_the_authors_names_load_torch_only_when_asked_for():
    assert sorted(traindock._LAZY["authoring"].split()) == sorted(authoring.__all__)
    assert traindock.DatasetTrainer is authoring.DatasetTrainer
    code = "from traindock import *; import sys; assert not {'torch', 'app'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
