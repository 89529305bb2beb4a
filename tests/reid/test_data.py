import pytest

from tests.reid.datasets import names, table_rows, write_images, write_table
from trainers.errors import DataError

MARKET = "{i:04d}_c{c}s1_000001_00.jpg"
FOLDERS = "p{i}/{c}.png"


def identities(prepared):
    return {split: set(trial.gallery.identities()) for split, trial in prepared.trials.items()}


def test_the_list_of_real_market_1501_files_gives_its_known_counts(real_data, tmp_path, prepare):
    files = (real_data / "reid/market1501-mini/files.txt").read_text().split()
    prepared = prepare(write_images(tmp_path, files))
    assert prepared.sizes == {"train": 1712, "query": 439, "gallery": 1109}
    assert {why: each.count for why, each in prepared.skipped.items()} == {"junk": 60}
    assert (len(prepared.facts["identities"]), prepared.notices) == (150, [])


@pytest.mark.parametrize(("count", "held"), [(10, 2), (600, 100)])
def test_validation_holds_out_whole_identities(tmp_path, prepare, count, held):
    write_images(tmp_path / "train", names(FOLDERS, range(count)))
    found = identities(prepare(tmp_path, validation_share=0.2))
    assert (len(found["validation"]), len(found["train"] | found["validation"])) == (held, count)
    assert not found["train"] & found["validation"]
    assert found != identities(prepare(tmp_path, validation_share=0.2, split_seed=1))
    assert {split: len(each) for split, each in identities(prepare(tmp_path)).items()} == {
        "train": count
    }


def test_a_given_validation_folder_is_used_as_it_is(tmp_path, prepare):
    write_images(tmp_path / "train", names(FOLDERS, range(10)))
    write_images(tmp_path / "val", names(FOLDERS, range(10, 13)))
    assert prepare(tmp_path, validation_share=0.5).sizes == {"train": 20, "validation": 6}


def test_unsplit_identities_are_halved_and_never_tested_after_training(tmp_path, prepare):
    write_images(tmp_path, names(FOLDERS, range(21)))
    trained = prepare(tmp_path, validation_share=0.15)
    found = identities(trained)
    assert trained.sizes == {"train": 18, "validation": 4, "query": 20, "gallery": 20}
    assert len(set.union(*found.values())) == 21

    write_images(tmp_path, names(FOLDERS, ["late"]))
    evaluated = prepare(tmp_path, trained.facts, split_seed=5)
    assert identities(evaluated)["test"] == found["test"] | {"plate"}
    assert "leaves out 11 of 22 identities" in evaluated.notices[0]


def test_weights_are_tested_on_all_of_a_new_unsplit_dataset(tmp_path, prepare):
    write_images(tmp_path, names(FOLDERS, range(6)))
    facts = {"identities": ["Ann", "Bo"], "validation_identities": []}
    assert len(prepare(tmp_path, facts, validation_share=0.2).trials["test"].gallery) == 12


def test_an_evaluation_reads_no_training_image_unless_kissme_needs_them(people, prepare):
    facts = prepare(people).facts
    assert prepare(people, facts).sizes == {"query": 20, "gallery": 60}
    assert prepare(people, facts, distance="kissme").sizes["train"] == 160


def test_flawed_rows_are_skipped_and_reported(tmp_path, prepare):
    dataset = write_table(tmp_path / "set", table_rows(), "path,identity,camera,split,note")
    write_images(tmp_path, ["secret.png", "set/im/x.png"])
    (dataset / "im/broken.png").write_text("not a picture")
    flawed = {
        "outside the dataset": ["../secret.png,1,1", f"{tmp_path}/secret.png,1,1"],
        "unreadable": ["im/broken.png,1,1", "im/absent.png,1,1"],
        "listed before": ["IM/1-1.png,2,1"],
        "also scored": ["im/5-1.png,1,1"],
        "with no identity": ["im/x.png,,1", "im/x.png,#N/A,1"],
        "with no image": ["Total,14,"],
        "with no camera": ["im/x.png,1,"],
        "junk": ["im/x.png,-1,1"],
    }
    with open(dataset / "labels.csv", "a") as table:
        table.writelines(f"{row},train\n" for rows in flawed.values() for row in rows)
    prepared = prepare(dataset)
    assert prepared.sizes == {"train": 8, "query": 3, "gallery": 3}
    counts = {why: each.count for why, each in prepared.skipped.items()}
    assert counts == {why: len(rows) for why, rows in flawed.items()}
    assert prepared.skipped["with no camera"].examples == ["labels.csv line 25"]
    assert prepared.notices[0] == "not using the column 'note' of labels.csv"
    assert "2 unreadable" in prepared.notices[1]


def test_identities_in_both_training_and_test_are_pointed_out(tmp_path, prepare):
    write_images(tmp_path / "train", names(FOLDERS, range(4)))
    write_images(tmp_path / "test", names(FOLDERS, range(3, 6)))
    (notice,) = prepare(tmp_path).notices
    assert notice.startswith("1 test identities have the names of training ones, such as p3;")


def test_the_fingerprint_follows_pixels_and_labels_but_not_the_place(tmp_path, prepare):
    rows = table_rows()
    first = prepare(write_table(tmp_path / "a", rows)).fingerprint
    assert prepare(write_table(tmp_path / "b", rows)).fingerprint == first
    relabelled = [(rows[0][0], 2, *rows[0][2:]), *rows[1:]]
    assert prepare(write_table(tmp_path / "b", relabelled)).fingerprint["train"] != first["train"]
    (tmp_path / "a/im/1-1.png").write_bytes((tmp_path / "a/im/2-1.png").read_bytes())
    assert prepare(tmp_path / "a").fingerprint["train"] != first["train"]


TRAIN = names("train/" + MARKET, range(1, 4))


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (TRAIN, {"batch_size": 8}, "holds 4 identities, and the dataset has 3 .* batch_size to 6"),
        (names(FOLDERS, range(6)), {"batch_size": 8}, "3 for training .the other half"),
        (TRAIN[:2], {"loss": "softmax"}, "training needs two identities"),
        (TRAIN + names("test/" + MARKET, [5, 6], [1]), {}, "no test query .* from another camera"),
        (TRAIN + names("test/" + FOLDERS, [5, 6], [1]), {}, "no test query .* another image"),
        (TRAIN + names("test/" + MARKET, [0]) + names("test/" + MARKET, [5], [1]), {}, "no test q"),
        (TRAIN + names("test/" + MARKET, [5]), {}, "test images show fewer than two identities"),
        (TRAIN[::2], {"validation_share": 0.2}, "no validation query has a possible match"),
        (TRAIN + names("query/" + MARKET, [5]), {}, "query has no gallery"),
        ([*TRAIN, "test/a.png"], {}, "test holds no image with an identity; .* test/a.png"),
        (names("test/" + MARKET, [5, 6]), {}, "no training images, only test"),
        (names("test/" + MARKET, [5, 6]), {"kind": "evaluate", "distance": "kissme"}, "has none"),
        (["query/a.png", "gallery/a.png"], {"kind": "predict", "distance": "kissme"}, "has none"),
        (["notes.txt"], {"kind": "predict"}, "holds no images"),
    ],
)
def test_a_job_that_cannot_work_is_refused_at_submission(tmp_path, check, files, settings, message):
    with pytest.raises(DataError, match=message):
        check(write_images(tmp_path, files), **settings)


def test_what_only_reading_and_splitting_shows_is_refused_before_the_first_step(
    tmp_path, check, prepare
):
    write_table(tmp_path, table_rows())
    check(tmp_path, batch_size=8, validation_share=0.5)
    with pytest.raises(DataError, match="holds 4 identities, and the dataset has 2"):
        prepare(tmp_path, batch_size=8, validation_share=0.5)

    write_table(tmp_path, [*table_rows()[:-2], *table_rows([], [8, 9])[2:]])
    (tmp_path / "im/5-2.png").write_text("the only match, and broken")
    check(tmp_path)
    with pytest.raises(DataError, match="no test query has a possible match"):
        prepare(tmp_path)


def test_training_on_from_weights_scores_nobody_whom_they_learnt(tmp_path, prepare):
    write_images(tmp_path, names(FOLDERS, range(20)))
    before = prepare(tmp_path).facts
    write_images(tmp_path, names(FOLDERS, range(20, 32)))
    tuned = prepare(tmp_path, before, "train", validation_share=0.3)
    found = identities(tuned)
    assert [len(found[split]) for split in ("train", "validation", "test")] == [11, 5, 16]
    assert (found["train"] > set(before["identities"]), tuned.notices) == (True, [])
    assert identities(prepare(tmp_path, resumed=tuned.facts, validation_share=0.3)) == found


def test_an_evaluation_holds_out_whom_the_weights_did_not_learn(tmp_path, prepare):
    write_images(tmp_path / "train", names(FOLDERS, range(20)))
    facts = prepare(tmp_path, validation_share=0.2).facts
    evaluated = prepare(tmp_path, facts, validation_share=0.2, split_seed=3)
    assert identities(evaluated)["validation"] == set(facts["validation_identities"])
    assert evaluated.notices == []
    (notice,) = prepare(tmp_path, prepare(tmp_path).facts, validation_share=0.2).notices
    assert notice.startswith("4 validation identities have the names of training ones")
