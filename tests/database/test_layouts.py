import shutil
from dataclasses import replace

import pytest

from app.errors import Invalid
from app.services import named
from app.services.layouts import check_layout
from app.tables import Dataset
from trainers.registry import TRAINERS

TEXT = TRAINERS["text_recognition"]
pytestmark = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def check(backend, descriptor=TEXT, **config):
    with backend.database.read() as session:
        row = session.get(Dataset, "words")
    check_layout(backend, "words", row, descriptor, "train", TEXT.config(steps=1, **config))


def test_a_stored_dataset_is_looked_at_again_only_for_other_questions(backend, words):
    looks = []
    counting = replace(TEXT, check_dataset=lambda *a: looks.append(TEXT.check_dataset(*a)))
    row = Dataset(name="words", source="upload", owner="admin")
    named.store(backend, row, lambda to: shutil.copytree(words, to, dirs_exist_ok=True))
    for seed in range(3):
        check(backend, counting, seed=seed)
        with pytest.raises(Invalid, match=r"no 'absent\.txt'"):
            check(backend, counting, train_sources=["absent.txt"])
    assert len(looks) == 1
    named.remove(backend, Dataset, "words", lambda *_: None)
    named.store(backend, Dataset(name="words", source="upload", owner="admin"), lambda _: None)
    with pytest.raises(Invalid, match="unknown layout"):
        check(backend)


def test_a_registered_folder_is_looked_at_each_time(backend, own_words):
    named.register(backend, Dataset(name="words", source="path", path=str(own_words), owner="a"))
    check(backend)
    (own_words / "gt_train.txt").unlink()
    with pytest.raises(Invalid):
        check(backend)
