import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support.tasks import result_of, weights_file, weights_of
from trainers.engine.images import open_image
from trainers.errors import DataError
from trainers.protocol import Artifact
from trainers.text_recognition.config import TextRecognitionConfig
from trainers.text_recognition.layout import find_lists


def report_of(run):
    return json.loads(run.all(Artifact)[0].file.read_text())


def append(file, text):
    file.write_text(file.read_text() + text)


def lists_in(folder, names, **config):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("notes" if "README" in name else "a.png\tword\n")
    found = find_lists(folder, TextRecognitionConfig(steps=1, **config))
    return {split: str(file.relative_to(folder)) for split, file in found.items()}


@pytest.mark.parametrize(
    "expected",
    [
        {"train": "gt_train.txt", "validation": "gt_val.txt", "test": "gt_test.txt"},
        {"train": "Training.TSV", "validation": "devList.txt"},
        {"train": "train/gt.txt", "test": "test/gt.txt"},
        {"train": "wrapper/labels.txt"},
        {"train": "latest.txt", "test": "test2.txt"},
    ],
)
def test_lists_are_found_by_their_names(tmp_path, expected):
    readme = os.path.join(os.path.dirname(expected["train"]), "README.txt")
    assert lists_in(tmp_path, [*expected.values(), readme, "__MACOSX/train.txt"]) == expected


def test_two_candidates_need_the_config_to_choose(tmp_path):
    with pytest.raises(DataError, match=r"a_train.txt, b_train.txt.*config.train_list"):
        lists_in(tmp_path, ["a_train.txt", "b_train.txt"])
    chosen = lists_in(tmp_path, [], train_list="b_train.txt", test_list="a_train.txt")
    assert chosen == {"train": "b_train.txt", "test": "a_train.txt"}


def test_skipped_lines_are_reported_by_reason_with_file_and_line(job, own_words):
    (own_words / "train/broken.jpg").write_text("not a picture")
    lines = {
        "without a tab between path and label": "train/00001.jpg",
        "with no such image": "train/none.jpg\tword",
        "with a path outside the dataset": "../words/train/00001.jpg\tword",
        "with an empty label": "train/00001.jpg\t",
        "marked illegible": "train/00001.jpg\t###",
        "unreadable": "train/broken.jpg\tword",
        "too long": "train/00001.jpg\t" + "ab" * 20,
        "outside the charset": "train/00001.jpg\tcafé",
        "too long for CTC": "train/00001.jpg\t" + "a" * 9,
    }
    append(own_words / "gt_train.txt", "\n".join(lines.values()))
    run = job(
        own_words, {"charset": 36, "max_length": 25, "image_width": 64, "validation_share": 0}
    )
    source = report_of(run)["sources"][0]
    assert source["used"] == 180
    for line, reason in enumerate(lines, 181):
        assert source["skipped"][reason]["count"] == 1
        assert source["skipped"][reason]["examples"][0].startswith(f"gt_train.txt line {line}: ")
    assert "needs config.image_width 72" in source["skipped"]["too long for CTC"]["examples"][0]
    assert result_of(run)["best_step"] == 2


def test_a_job_with_nothing_usable_fails_with_the_reasons(job, own_words):
    outcome = job(own_words, {"charset": "0123"}).outcome
    assert outcome.code == "bad_data"
    assert "162 outside the charset: gt_train.txt line " in outcome.message


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.replace("/", "\\").encode("utf-16"),
        lambda text: f"My words\nimage\tlabel\n{text}".encode(),
    ],
    ids=["bom-crlf-blank-lines", "utf16-backslashes", "title-and-header"],
)
def test_a_list_as_people_save_it_trains_like_a_clean_one(job, words, own_words, save):
    for listing in own_words.glob("gt_*.txt"):
        listing.write_bytes(save(listing.read_text()))
    assert result_of(job(own_words)) == result_of(job(words))


def test_a_list_in_a_legacy_encoding_is_refused_with_its_line(job, own_words):
    with open(own_words / "gt_train.txt", "ab") as listing:
        listing.write("train/00001.jpg\tcafé\n".encode("latin-1"))
    assert "gt_train.txt line 181 is not UTF-8" in job(own_words).outcome.message


def test_the_charset_comes_from_the_labels_unless_given(job, own_words):
    append(own_words / "gt_train.txt", "train/00001.jpg\tZ e\u0301\n")
    assert weights_of(job(own_words)).about["facts"]["charset"] == " Zabcdefghiklmnoprstuvwzé"
    assert weights_of(job(own_words, {"charset": 94})).about["facts"]["charset"].startswith("0123")


def test_labels_fold_to_a_charset_of_one_case(job, words, own_words):
    for listing in own_words.glob("gt_*.txt"):
        rows = [line.split("\t") for line in listing.read_text().splitlines()]
        listing.write_text("".join(f"{path}\t{label.title()}\n" for path, label in rows))
    assert result_of(job(own_words, {"charset": 36})) == result_of(job(words, {"charset": 36}))


def test_truths_that_cannot_be_spelt_stay_in_the_scores(job, words, own_words):
    append(own_words / "gt_test.txt", "test/00001.jpg\t文字\n")
    with_stranger, without = result_of(job(own_words)), result_of(job(words))
    assert with_stranger["test/samples"] == without["test/samples"] + 1
    assert with_stranger["test/loss"] == pytest.approx(without["test/loss"])


def test_images_are_decoded_once_and_again_when_one_changes(job, own_words, tmp_path):
    def entries():
        return {file: file.stat().st_mtime_ns for file in tmp_path.glob("cache/*/pixels")}

    first, built = weights_of(job(own_words)).about["fingerprint"], entries()
    job(own_words, {"seed": 1})
    assert entries() == built
    Image.new("L", (50, 30)).save(own_words / "train/00003.jpg")
    second = weights_of(job(own_words)).about["fingerprint"]
    assert len(entries()) == len(built) + 1
    assert [part for part in first if first[part] != second[part]] == ["train images"]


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


def test_fine_tuning_keeps_the_rows_of_shared_characters(job, words):
    first = job(words)
    frozen = {"charset": 62, "optimizer": {"lr": 1e-30}}
    before, after = weights_of(first), weights_of(job(words, frozen, weights=weights_file(first)))
    rows = [
        weights.tensors["network.head.classifier.weight"][
            1 + weights.about["facts"]["charset"].index("k")
        ]
        for weights in (before, after)
    ]
    assert rows[0].equal(rows[1])


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    grey = np.arange(6, dtype=np.uint8).reshape(2, 3) * 50
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([np.zeros_like(grey), 255 - grey])).save(tmp_path / "clear.png")
    turned = Image.Exif()
    turned[0x0112] = 3
    Image.fromarray(grey[::-1, ::-1]).save(tmp_path / "turned.png", exif=turned)
    for file in tmp_path.iterdir():
        assert np.array_equal(open_image(str(file)).convert("L"), grey), file.name
