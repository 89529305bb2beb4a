import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support.tasks import make_task, result_of, weights_file
from tests.text_recognition.conftest import TEXT
from tests.text_recognition.datasets import crop, shades, write, write_lmdb
from trainers.engine import images
from trainers.engine.context import Context
from trainers.engine.mixing import Mixture
from trainers.errors import DataError
from trainers.protocol import Notice
from trainers.text_recognition.crops import IMAGES_PROBED
from trainers.text_recognition.data import prepare_data
from trainers.text_recognition.formats.database import Database
from trainers.text_recognition.formats.lists import LabelList
from trainers.text_recognition.policy import Policy


def append(file, text):
    file.write_text(file.read_text() + text)


def listed(folder, labels):
    files = {f"{number}.png": number for number in range(len(labels))}
    lines = "".join(f"{number}.png\t{label}\n" for number, label in enumerate(labels))
    return write(folder, files | {"gt.txt": lines})


@pytest.fixture
def data_of(tmp_path_factory):
    """Prepared data that stays open."""
    contexts = []

    def prepare(dataset, threads=1, **config):
        folder = tmp_path_factory.mktemp("open")
        task = make_task(TEXT, dataset, folder, {"validation_share": 0} | config, threads=threads)
        contexts.append(Context(task, lambda _: None, lambda *_: False))
        return prepare_data(TEXT.config.model_validate(task.config), contexts[-1]).data

    yield prepare
    for context in contexts:
        context.close()


def test_skipped_lines_are_reported_by_reason_with_file_and_line(prepare, own_words):
    (own_words / "train/broken.jpg").write_text("not a picture")
    lines = {
        "without a path and a label": "train/00001.jpg",
        "with a path outside the dataset": "../other/train/00001.jpg\tword",
        "with an empty label": "train/00001.jpg\t",
        "with a tab, a line break or a third column in the label": "train/00001.jpg\ta\tb",
        "marked illegible": "train/00001.jpg\t###",
        "unreadable": "train/broken.jpg\tword",
        "too long": "train/00001.jpg\t" + "ab" * 20,
        "outside the charset": "train/00001.jpg\tcafé",
        "too long for CTC": "train/00001.jpg\t" + "a" * 9,
        "also in the validation or test data": "test/00001.jpg\tword",
    }
    append(own_words / "gt_train.txt", "\n".join(lines.values()))
    for _first_and_cached in range(2):
        prepared = prepare(own_words, charset=36, max_length=25, image_width=64)
        assert prepared.report.sources[0].used == len(prepared.labels["train"]) == 180
        for line, reason in enumerate(lines, 181):
            assert prepared.skipped[reason].count == 1
            assert prepared.skipped[reason].examples[0].startswith(f"gt_train.txt line {line}: ")
        assert "1 too long for CTC" in prepared.notices[0]


@pytest.mark.parametrize(("network", "width"), [("crnn", 72), ("grcnn", 64)])
def test_a_label_too_long_for_ctc_is_told_the_width_that_fits(prepare, tmp_path, network, width):
    listed(tmp_path, ["a" * 9, "b"])
    narrow = prepare(tmp_path, network=network, image_width=width - 1)
    assert f"needs config.image_width {width}," in narrow.skipped["too long for CTC"].examples[0]
    assert prepare(tmp_path, network=network, image_width=width).skipped == {}
    assert prepare(tmp_path, network=network).skipped == {}
    assert prepare(tmp_path, network="fan", image_width=16).skipped == {}


def test_a_job_with_nothing_usable_fails_with_the_reasons(job, own_words):
    outcome = job(own_words, {"charset": "0123"}).outcome
    assert outcome.code == "bad_data"
    assert "162 outside the charset: gt_train.txt line " in outcome.message


def test_the_charset_comes_from_the_labels_unless_given(prepare, tmp_path):
    listed(tmp_path, ["Z e\u0301", "a]\\-^"])
    assert prepare(tmp_path).facts["charset"] == " -Z\\]^aé"
    assert prepare(tmp_path, charset=94).labels["train"] == ["a]\\-^"]


@pytest.mark.parametrize(
    ("config", "truth", "target"),
    [
        ({"charset": 36}, "hello!", "hello!"),
        ({"charset": 36, "unknown_characters": "strip"}, "hello!", "hello"),
        ({"charset": "EHLO!"}, "HELLO!", "HELLO!"),
        ({"charset": 62, "unknown_characters": "strip"}, "Hello!", "Hello"),
        ({}, "Hello!", "Hello!"),
    ],
)
def test_labels_fold_to_a_charset_of_one_case_before_stripping(
    prepare, tmp_path, config, truth, target
):
    facts = prepare(listed(tmp_path, ["hello"]), **config).facts
    policy = Policy(TEXT.config(steps=1, **config), facts)
    assert (policy.truth("Hello!"), policy.target("Hello!")) == (truth, target)


def test_a_repeated_line_is_never_on_both_sides_of_the_held_out_split(prepare, tmp_path):
    listed(tmp_path, [f"w{number}" for number in range(30)])
    append(tmp_path / "gt.txt", (tmp_path / "gt.txt").read_text())
    labels = prepare(tmp_path, validation_share=0.2).labels
    assert len(labels["validation"]) == 12
    assert set(labels["validation"]).isdisjoint(labels["train"])


def test_usage_keeps_the_first_part_and_the_held_out_part_has_a_limit(prepare, tmp_path):
    labels = [f"w{number}" for number in range(100)]
    prepared = prepare(
        write_lmdb(tmp_path, labels), usage_ratio=0.29, validation_share=0.5, validation_limit=4
    )
    assert prepared.report.splits == {"train": 25, "validation": 4}
    assert {*prepared.labels["train"], *prepared.labels["validation"]} == set(labels[:29])


def test_sources_mix_by_ratio_and_the_real_batch_size_is_reported(prepare, data_of, tmp_path):
    for size, name in enumerate("abcde", 1):
        write_lmdb(tmp_path / name, [name] * 10 * size)
    config = {"train_sources": [{"path": n, "ratio": 0.2} for n in "abcde"], "batch_size": 128}
    prepared = prepare(tmp_path, **config)
    assert prepared.report.batch == dict.fromkeys("abcde", 26)
    assert prepared.notices[0].startswith("each batch has 130 crops: 26 from a,")
    data = data_of(tmp_path, **config)
    labels = data.splits["train"].read(data.mixture.plan(3)[0])[1]
    assert labels == list("abcde") * 26


def test_each_mixed_source_is_used_up_before_it_restarts_even_across_epochs():
    mixture = Mixture([7, 50], [3, 2], seed=1)
    keys = np.concatenate([batch for epoch in range(7) for batch in mixture.plan(epoch)])
    small, large = keys[keys < 7].reshape(-1, 7), keys[keys >= 7][:150].reshape(-1, 50)
    assert (np.sort(small) == np.arange(7)).all()
    assert (np.sort(large) == np.arange(7, 57)).all()
    assert large[0].tolist() != large[1].tolist()
    assert Mixture([7, 50], [3, 2], seed=1).plan(5)[4].tolist() == mixture.plan(5)[4].tolist()


@pytest.mark.parametrize("megabytes", [0, 1], ids=["streamed", "cached"])
def test_one_of_a_paddle_lines_images_is_drawn_each_time(data_of, tmp_path, megabytes):
    lines = '["1.png", "2.png", "3.png"]\tmany\n4.png\tone\n'
    write(tmp_path, {f"{n}.png": n for n in range(1, 5)} | {"train.txt": lines})
    crops = data_of(tmp_path, cache_megabytes=megabytes).splits["train"]
    pixels, labels = crops.draw(np.array([0, 0, 0, 1]), np.array([0.1, 0.5, 0.99, 0.99]))
    assert (len(crops), shades(pixels), labels) == (2, [1, 2, 3, 4], ["many"] * 3 + ["one"])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_crops_streamed_through_processes_equal_cached_ones(data_of, words, monkeypatch):
    cached = data_of(words).splits["train"]
    streamed = data_of(words, threads=3, cache_megabytes=0).splits["train"]
    monkeypatch.delattr(images, "open_image")  # Only the forks still have it.
    samples = np.arange(0, len(cached), 7)
    np.testing.assert_equal(streamed.read(samples), cached.read(samples))


def test_a_streamed_source_is_indexed_once_and_not_decoded(prepare, tmp_path, monkeypatch):
    count, decoded, open_image = 1000, [], images.open_image
    write_lmdb(tmp_path, ["word"] * count)
    monkeypatch.setattr(images, "open_image", lambda file: decoded.append(1) or open_image(file))
    first = prepare(tmp_path, cache_megabytes=1)
    # The fixture itself reads every crop afterwards.
    assert len(decoded) == IMAGES_PROBED + count
    monkeypatch.setattr(Database, "__iter__", None)
    monkeypatch.setattr(Policy, "objection", None)
    assert prepare(tmp_path, cache_megabytes=1, seed=1).fingerprint == first.fingerprint


def test_a_label_file_is_parsed_once(prepare, tmp_path, monkeypatch):
    first = prepare(listed(tmp_path, ["a", "b"])).labels
    monkeypatch.setattr(LabelList, "__iter__", None)
    assert prepare(tmp_path).labels == first


def broken_lmdb(folder):
    """Record 2 is one that the look before the first step passes over."""
    pictures = [b"junk" if shade == 1 else crop(shade) for shade in range(256)]
    return write_lmdb(folder, list(map(str, range(256))), pictures)


def test_a_streamed_crop_that_is_unreadable_gives_way_to_a_real_one(data_of, tmp_path):
    crops = data_of(broken_lmdb(tmp_path), cache_megabytes=0).splits["train"]
    pixels, labels = crops.draw(np.arange(3), np.full(3, 0.5))
    assert len(crops) == 256
    assert labels[1] != "1"
    assert shades(pixels) == list(map(int, labels))


def test_a_streamed_crop_that_is_unreadable_is_counted_in_the_scores(job, tmp_path):
    for split in "train", "test":
        broken_lmdb(tmp_path / "data" / split)
    run = job(tmp_path / "data", {"cache_megabytes": 0, "validation_share": 0})
    assert result_of(run).items() >= {"test/samples": 255, "test/unreadable": 1}.items()
    assert "test record 2: not an image" in run.all(Notice)[-1].message


def test_a_streamed_source_without_its_images_is_refused(prepare, tmp_path):
    write(tmp_path, {"gt.txt": "".join(f"{number}.png\tword\n" for number in range(500))})
    with pytest.raises(DataError, match=r"most images of gt.txt .* line 1: 0.png: no such file"):
        prepare(tmp_path, cache_megabytes=0)


def test_images_are_decoded_once_and_again_when_one_changes(prepare, own_words, monkeypatch):
    first = prepare(own_words).fingerprint
    with monkeypatch.context() as patched:
        patched.setattr(images, "open_image", None)
        assert prepare(own_words, seed=1).fingerprint == first
    Image.new("L", (50, 30)).save(own_words / "train/00003.jpg")
    second = prepare(own_words).fingerprint
    assert [part for part in first if first[part] != second[part]] == ["train images"]


@pytest.mark.parametrize(("file", "form"), [("gt.txt", "1.png\t{}"), ("1.txt", "{}")])
def test_an_edited_label_is_read_again(prepare, tmp_path, file, form):
    for label in "before", "after!":
        write(tmp_path, {"1.png": 0, file: form.format(label)})
        assert prepare(tmp_path).labels["train"] == [label]


def test_a_resume_accepts_a_copy_of_the_dataset_but_not_a_change(job, words, own_words):
    paused = job(words, stop_at=("training", 1)).checkpoint().folder
    assert result_of(job(own_words, resume=paused)) == result_of(job(words))
    append(own_words / "gt_train.txt", "train/00001.jpg\tmore\n")
    outcome = job(own_words, resume=paused).outcome
    assert outcome.code == "dataset_changed"
    assert "train labels (was 180 labels" in outcome.message


def test_a_lone_list_is_a_test_set_only_if_the_weights_never_saw_it(job, own_words, tmp_path):
    other = shutil.copytree(own_words, tmp_path / "other")
    (other / "gt_test.txt").replace(other / "gt.txt")
    (other / "gt_train.txt").unlink()
    (own_words / "gt_test.txt").unlink()
    trained = job(own_words)
    same, new = (
        result_of(job(d, kind="evaluate", weights=weights_file(trained)))
        for d in (own_words, other)
    )
    assert same == {k: v for k, v in result_of(trained).items() if k != "best_step"}
    assert new["test/samples"] == 20
