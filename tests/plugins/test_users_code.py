"""Data and code as users really write them: bad files, other optimizers, prompts, graphs."""

import threading
from types import SimpleNamespace

import pytest
import torch
from PIL import Image
from sqlalchemy import select, update

import traindock
from app.services.trainers import publish
from app.tables import Plugin
from tests.database.conftest import backend, settings  # noqa: F401
from tests.database.fleets import register, worker
from tests.support.tasks import make_task, result_of, weights_file, weights_of
from trainers.engine.contract import run_with_pauses
from trainers.engine.diagnosis import against_graphs
from trainers.engine.folders import find_splits
from trainers.engine.isolated import run_isolated
from trainers.engine.plugins import load_plugin
from trainers.engine.splits import hold_out
from trainers.protocol import Notice
from workers import plugins

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")

PLUGIN = """
import json, random, torch
from PIL import Image
from traindock import DatasetTrainer, Optim, TrainerConfig, open_image

class Config(TrainerConfig):
    habit: str = ""
    held: list[int] = []
    prompts: list[dict] = []

class Pictures:
    def __init__(self, config, path, training):
        self.config, self.path, self.training = config, path, training
    def __len__(self):
        return 40
    def __getitem__(self, index):
        assert not (self.training and index in self.config.held)
        image = (Image.open if index % 2 else open_image)(self.path / f"{index}.png")
        image = image.convert("?" if self.config.habit == "bug" and index == 1 else "L")
        x = torch.tensor([image.getpixel((0, 0)) / 40]) + torch.rand(())
        return (x, "a name") if self.config.habit == "text" else (x,)

class Mine(DatasetTrainer[Config]):
    name, graphable, predicts_from = "mine", True, "prompt"
    presets = {"tiny": {"steps": 8, "batch_size": 9, "precision": "fp32"}}
    dataset = Pictures
    def __init__(self, config, facts):
        super().__init__(config, facts)
        self.line = torch.nn.Linear(1, 1)
    def optimizers(self):
        names = ["own", "forgotten"] if self.config.habit == "two" else ["own"]
        return {name: Optim(self.parameters()) for name in names}
    def compute_loss(self, batch):
        factor = random.random() if self.config.habit == "draws" else 1
        return factor * self.line(batch[0]).square()
    def predict(self, context, folder):
        rows = [json.dumps({"said": MARK + each["text"]}) for each in self.config.prompts]
        (folder / "predictions.jsonl").write_text("\\n".join(rows))

MARK = "!"
"""


@pytest.fixture
def task(tmp_path):
    (file := tmp_path / "mine.py").write_text(PLUGIN)
    (data := tmp_path / "pictures").mkdir()
    for index in range(40):
        Image.new("L", (4, 4), index).save(data / f"{index}.png")
    descriptor = load_plugin(str(file)).descriptors["mine"]
    return lambda **config: make_task(descriptor, data, tmp_path, config)


def test_bad_files_are_passed_over_and_a_resume_stays_exact(task):
    plain = task()
    kept, held = hold_out(40, plain.descriptor.config.model_validate(plain.config))
    even, odd = kept[kept % 2 == 0][0], kept[kept % 2 == 1][0]
    for index in even, odd:
        (plain.dataset / f"{index}.png").write_text("no picture")
    (plain.dataset / f"{held[0]}.png").unlink()
    unbroken = run_isolated(task(held=held.tolist()))
    paused = run_with_pauses(task(held=held.tolist(), loader_workers=2), [("training", 3)])
    torch.testing.assert_close(
        weights_of(paused).tensors, weights_of(unbroken).tensors, rtol=0, atol=0
    )
    result = result_of(unbroken)
    assert (result["validation/samples"], result["validation/unreadable"]) == (3, 1)
    (notice,) = unbroken.all(Notice)
    assert "unreadable train sample" in notice.message and ".png" in notice.message

    for index in kept[-2:]:
        (plain.dataset / f"{index}.png").unlink()
    assert "too many to pass over" in run_isolated(task()).outcome.message


@pytest.mark.parametrize(
    ("habit", "message"), [("bug", "ValueError"), ("two", "gives own, forgotten; define")]
)
def test_a_mistake_fails_the_job(task, habit, message):
    assert message in run_isolated(task(habit=habit)).outcome.message


@pytest.mark.parametrize(
    ("habit", "cause"), [("", None), ("text", "no tensors (str)"), ("draws", "Python's global")]
)
def test_what_a_graph_would_freeze_is_named(task, habit, cause):
    causes = against_graphs(task(habit=habit))
    assert cause in causes[0] if cause else not causes


def test_plugins_of_one_file_name_load_side_by_side_and_answer_prompts(task, tmp_path):
    weights = weights_file(run_isolated(task()))
    (tmp_path / "other").mkdir()
    (other := tmp_path / "other/mine.py").write_text(PLUGIN.replace('"!"', '"?"'))
    assert traindock.load(weights, plugin=other).predict("a") == {"said": "?a"}
    model = traindock.load(weights, plugin=tmp_path / "mine.py")
    assert model.predict(["a", {"text": "b"}]) == [{"said": "!a"}, {"said": "!b"}]
    assert model.trainer.config.prompts == []


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        ("training_set test_set", {"train": "training_set", "test": "test_set"}),
        ("train2017 val2017 annotations", {"train": "train2017", "validation": "val2017"}),
        ("train_station test_tube train", {"train": ""}),
        ("train_station", {"train": ""}),
    ],
)
def test_splits_may_share_the_rest_of_their_names(tmp_path, folders, splits):
    for name in folders.split():
        (tmp_path / name).mkdir()
    assert find_splits(tmp_path) == {split: tmp_path / name for split, name in splits.items()}


def test_old_versions_that_no_worker_has_are_forgotten(backend, task):  # noqa: F811
    descriptor = task().descriptor
    text = load_plugin(descriptor.source).publications["mine"]
    state = {"source": "/mine.py", "trainers": ["mine"], "version": "held", "since": 0}
    register(backend, row := worker("one"))
    with backend.database.write() as session:
        session.merge(row).plugins = [state | {"error": None}]
        for version in "unused", "held", "recent", "newest":
            if version == "recent":
                session.execute(update(Plugin).values(since=0))
            publish(session, [text.replace(descriptor.version, version)])
        assert set(session.scalars(select(Plugin.version))) == {"held", "recent", "newest"}


def test_only_one_start_waits_for_a_hanging_plugin(monkeypatch):
    def started(earlier, patience):
        monkeypatch.setattr(plugins, "START_SECONDS", patience)
        hanging = plugins.Plugins(backend, threading.Event(), print)
        hanging.recall(earlier)
        starting = threading.Thread(target=hanging.start, daemon=True)
        starting.start()
        starting.join(60)
        assert not starting.is_alive()
        return SimpleNamespace(plugins=hanging.describe()[1])

    backend = SimpleNamespace(settings=SimpleNamespace(plugins=["/hangs.py"]))  # noqa: F811
    monkeypatch.setattr(plugins.Plugins, "_watch", lambda *_: None)
    started(started(started(None, 0), 3600), 3600)


def test_a_group_keeps_parameters_that_can_be_read_only_once():
    group = traindock.Group(torch.nn.Linear(1, 1).parameters(), 0.1)
    assert [len(list(group.parameters)) for _ in range(2)] == [2, 2]
