import pytest

from tests.text_recognition.datasets import shades, write, write_lmdb
from trainers.errors import DataError
from trainers.text_recognition import search
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.layout import Survey

LIST = "a.png\tword\n"


def found_in(folder, names, **config):
    write(folder, dict.fromkeys(names, LIST))
    layout = Survey(folder, TextRecognitionConfig(steps=1, **config)).layout()
    return {
        split: [str(origin.path.relative_to(folder)) for origin in layout.origins(split)]
        for split in layout.splits
    }


@pytest.mark.parametrize(
    "expected",
    [
        {"train": ["gt_train.txt"], "validation": ["gt_val.txt"], "test": ["gt_test.txt"]},
        {"train": ["Training.TSV"], "validation": ["devList.txt"]},
        {"train": ["train/gt.txt"], "test": ["testset/gt.txt"]},
        {"train": ["wrapper/labels.txt"]},
        {"train": ["latest.txt"], "test": ["test2.txt"]},
        {"train": ["train_data/train.txt"], "validation": ["train_data/val.txt"]},
        {"train": ["train/de/labels.csv", "train/en/labels.csv"], "validation": ["val/labels.csv"]},
    ],
)
def test_lists_are_found_by_their_names(tmp_path, expected):
    names = [name for each in expected.values() for name in each]
    others = ["README.txt", "coords.txt", "__MACOSX/train.txt"]
    assert found_in(tmp_path, names + others) == expected


@pytest.mark.parametrize(
    "expected",
    [
        {
            "train": ["training/MJ/MJ_test", "training/MJ/MJ_train", "training/ST"],
            "validation": ["validation"],
            "test": ["evaluation/IC13_857", "evaluation/SVT"],
        },
        {"train": ["train_data/train"], "validation": ["train_data/val"]},
        {"train": ["MJ", "real-2024"]},
    ],
)
def test_nested_lmdbs_are_found(tmp_path, expected):
    names = [f"{name}/data.mdb" for each in expected.values() for name in each]
    assert found_in(tmp_path, [*names, "README.txt"]) == expected


def test_two_candidates_need_the_config_to_choose(tmp_path):
    with pytest.raises(DataError, match=r"a_train.txt, b_train.txt.*config.train_sources"):
        found_in(tmp_path, ["a_train.txt", "b_train.txt"])
    chosen = found_in(tmp_path, [], train_sources="b_train.txt", test_sources=["a_train.txt"])
    assert chosen == {"train": ["b_train.txt"], "test": ["a_train.txt"]}


def test_a_source_is_chosen_by_its_whole_path(prepare, tmp_path):
    for name in "real", "real-2", "unreal":
        write_lmdb(tmp_path / name, [name])
    assert prepare(tmp_path, train_sources=["real-2"]).labels == {"train": ["real-2"]}


@pytest.mark.parametrize("key", ["train_sources", "dictionary"])
def test_config_paths_stay_inside_the_dataset(prepare, tmp_path, key):
    write(tmp_path, {"secret.txt": LIST, "data/gt.txt": LIST, "data/a.png": 0})
    for path in "../secret.txt", str(tmp_path / "secret.txt"):
        with pytest.raises(DataError, match="give a path relative to its folder"):
            prepare(tmp_path / "data", **{key: path})


def test_splits_that_number_their_images_alike_each_get_their_own(prepare, tmp_path):
    files = {"train.txt": LIST, "test.txt": LIST, "img/train/a.png": 1, "img/test/a.png": 2}
    prepared = prepare(write(tmp_path, files))
    assert {split: shades(each) for split, each in prepared.pixels.items()} == {
        "train": [1],
        "test": [2],
    }


def test_images_that_could_be_in_two_folders_need_an_image_root(prepare, tmp_path):
    write(tmp_path, {"gt.txt": LIST, "scans/a.png": 1, "photos/a.png": 2})
    with pytest.raises(DataError, match=r"photos or scans.*image_root"):
        prepare(tmp_path)
    chosen = prepare(tmp_path, train_sources=[{"path": "gt.txt", "image_root": "scans"}])
    assert shades(chosen.pixels["train"]) == [1]


def test_sidecars_keep_the_splits_of_their_folders(prepare, tmp_path):
    for split in "train", "test":
        write(tmp_path, {f"images/{split}/1.png": 0, f"labels/{split}/1.txt": split})
    assert prepare(tmp_path).labels == {"train": ["train"], "test": ["test"]}


def test_labels_that_serve_no_split_are_pointed_out(prepare, tmp_path):
    prepared = prepare(write(tmp_path, {"train.txt": LIST, "more.txt": LIST, "a.png": 0}))
    assert prepared.notices[0].startswith("not using more.txt")


def test_the_search_passes_over_a_lists_images_and_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MAX_ENTRIES", 10)
    write(tmp_path, {f"train/{number}.png": b"" for number in range(20)})
    assert found_in(tmp_path, ["train.txt"]) == {"train": ["train.txt"]}
    (tmp_path / "train.txt").rename(tmp_path / "test.txt")
    with pytest.raises(DataError, match="too many files to search"):
        found_in(tmp_path, [])
