import pytest

from tests.reid.datasets import names, table_rows, write_images, write_table
from trainers.errors import DataError
from trainers.reid.config import ReidConfig
from trainers.reid.layout import find_layout, find_search
from trainers.reid.listing import DISTRACTOR

MARKET_FOLDERS = "bounding_box_train", "query", "bounding_box_test"


def layout_of(dataset, **config):
    return find_layout(dataset, ReidConfig(steps=1, **config))


def labels_of(dataset, **config):
    return {
        role: sorted((entry.identity, entry.camera) for entry in listing.entries)
        for role, listing in layout_of(dataset, **config).listings.items()
    }


@pytest.mark.parametrize("wrapper", ["", "0009_c9s9 copy/v1/"])
@pytest.mark.parametrize(
    ("folders", "name"),
    [
        (MARKET_FOLDERS, "{i:04d}_c{c}s1_000451_03.jpg"),
        (MARKET_FOLDERS, "{i:04d}_c{c}s3_000451_03.jpg.jpg"),
        (MARKET_FOLDERS, "{i:04d}_c{c}_f0046985.jpg"),
        (("Bounding_Box_Train", "QUERY", "bounding_box_test"), "{i:04d}_C{c}_1.PNG"),
        (("image_train", "image_query", "image_test"), "{i:04d}_c{c:03d}_00030600_0.jpg"),
        (MARKET_FOLDERS, "part 7/{i:04d}_c{c}s1_000451_03.jpg"),
        (("train", "query", "gallery"), "{i:04d}/{i:04d}_c{c}s1_000451_03.jpg"),
    ],
)
def test_benchmarks_are_read_from_their_file_names(tmp_path, wrapper, folders, name):
    for folder, identity in zip(folders, (2, 10, 10), strict=True):
        write_images(tmp_path / wrapper / folder, names(name, [identity], (1, 12)))
    clutter = ["Thumbs.db", ".DS_Store", "._0003_c1s1_1_1.jpg", "__MACOSX/0003_c1s1_1_1.jpg"]
    write_images(tmp_path / wrapper / folders[0], clutter)
    write_images(tmp_path / wrapper, ["gt_bbox/0003_c1s1_1_1.jpg", "gt_query/0003_c1s1_1_1.jpg"])
    (tmp_path / "readme.txt").write_text("beside the wrapper")
    tested = [("10", "1"), ("10", "12")]
    assert labels_of(tmp_path) == {
        "train": [("2", "1"), ("2", "12")],
        "query": tested,
        "gallery": tested,
    }
    assert layout_of(tmp_path).unused == []


def test_identity_zero_is_nobody_only_in_market_1501(tmp_path):
    files = ["0000_c1s1_000151_01.jpg", "0000_c2_f0046985.jpg", "-1_c1s1_000401_03.jpg"]
    write_images(tmp_path / "bounding_box_test", files)
    assert labels_of(tmp_path) == {"gallery": [(DISTRACTOR, "1"), ("0", "2")]}
    assert [why for why, _ in layout_of(tmp_path).listings["gallery"].skipped] == ["junk"]


def test_cuhk03_uses_one_kind_of_crop(tmp_path):
    write_images(tmp_path / "cuhk03-np/detected/bounding_box_train", ["0001_c1_1.png"])
    write_images(tmp_path / "cuhk03-np/labeled/bounding_box_train", ["0002_c1_1.png"])
    assert labels_of(tmp_path) == {"train": [("1", "1")]}
    assert labels_of(tmp_path, cuhk03_crops="labeled") == {"train": [("2", "1")]}


@pytest.mark.parametrize("folders", [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt17_trains_on_its_validation_list_and_keeps_identities_apart(
    tmp_path, folders, prepare
):
    cameras = {"train": 1, "val": 2, "query": 3, "gallery": 14}
    for listing, camera in cameras.items():
        files = names("{i:04d}/{i:04d}_000_{c:02d}_0303morning_0015_0.jpg", [0, 1], [camera])
        write_images(tmp_path / folders[camera > 2], files)
        lines = [f"{file} {identity}\r\n" for identity, file in enumerate(files)]
        (tmp_path / f"list_{listing}.txt").write_text("".join(lines) + "\r\n")
    assert labels_of(tmp_path) == {
        "train": [("train 0", "1"), ("train 0", "2"), ("train 1", "1"), ("train 1", "2")],
        "query": [("test 0", "3"), ("test 1", "3")],
        "gallery": [("test 0", "14"), ("test 1", "14")],
    }
    prepared = prepare(tmp_path)
    assert (prepared.sizes, prepared.notices) == ({"train": 4, "query": 2, "gallery": 2}, [])


def test_a_folder_is_an_identity_whatever_its_files_are_called(tmp_path):
    write_images(tmp_path, ["Ann/0001_c1_1.jpg", "Ann/day 2/b.jpg", "Val/a.jpg", "stray.jpg"])
    assert labels_of(tmp_path) == {"unsplit": [("Ann", None), ("Ann", None), ("Val", None)]}
    assert layout_of(tmp_path).listings["unsplit"].skipped == [("with no identity", "stray.jpg")]


def test_names_like_a_benchmarks_give_folders_their_cameras(tmp_path):
    write_images(tmp_path, ["Ann/0001_c1_1.jpg", "Ann/0001_c2_1.jpg", "Bo/0001_c3_1.jpg"])
    assert labels_of(tmp_path) == {"unsplit": [("Ann", "1"), ("Ann", "2"), ("Bo", "3")]}


def test_an_identitys_folder_may_be_a_link(tmp_path):
    write_images(tmp_path, ["set/Ann/a.jpg", "elsewhere/a.jpg"])
    (tmp_path / "set/Bo").symlink_to(tmp_path / "elsewhere")
    assert labels_of(tmp_path / "set") == {"unsplit": [("Ann", None), ("Bo", None)]}


def test_prediction_finds_its_two_folders_whatever_else_is_there(tmp_path):
    write_images(tmp_path / "v1", ["Query/a.jpg", "test/a.jpg", "gallery/a.jpg"])
    (tmp_path / "notes.csv").write_text("a.jpg,blurred")
    assert list(map(str, find_search(tmp_path))) == ["v1/Query", "v1/gallery"]
    assert find_search(tmp_path / "v1/test") is None


def test_a_link_back_up_is_not_followed_for_ever(tmp_path):
    (tmp_path / "again").symlink_to(".")
    with pytest.raises(DataError, match="unknown layout"):
        layout_of(tmp_path)


RESAVED = {
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "tabs in UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "Windows": lambda text: text.replace("\n", "\r\n").replace("/", "\\").encode("utf-8-sig"),
    "a title": lambda text: f"sep=,\nPeople, by camera,,\n,,,\n{text}".encode(),
    "empty rows": lambda text: text.replace("\n", "\n,,,\n\n").encode(),
    "capitals": lambda text: text.upper().encode(),
    "spaces": lambda text: text.replace(",", " , ").encode(),
    "quotes": lambda text: ('"' + text.replace(",", '","').replace("\n", '"\n"') + '"').encode(),
    "other headings": lambda text: text.replace("path,identity", "File Name,Person ID").encode(),
    "another word for split": lambda text: text.replace("split", "Subset").encode(),
    "the header again": lambda text: (text + text.partition("\n")[0]).encode(),
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, prepare, form):
    clean = prepare(write_table(tmp_path, table_rows()))
    table = tmp_path / "labels.csv"
    table.write_bytes(RESAVED[form](table.read_text()))
    resaved = prepare(tmp_path)
    assert resaved.sizes == {"train": 8, "query": 3, "gallery": 3}
    assert (resaved.fingerprint, resaved.notices) == (clean.fingerprint, [])


def test_tables_may_be_named_for_their_splits(tmp_path):
    for split in "train", "query", "gallery":
        rows = [(i, file) for file, i, _, each in table_rows([1], [2]) if each == split]
        (tmp_path / f"{split}.csv").write_text(f"identity,path\n{rows[0][0]},{rows[0][1]}")
    assert labels_of(tmp_path) == {
        "train": [("1", None)],
        "query": [("2", None)],
        "gallery": [("2", None)],
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "path,identity,split\na.png,1,trian"}, "a.csv line 2: .* did you mean 'train'"),
        ({"a.csv": 'path,identity\na.png,"1\nb.png,2'}, "a.csv line 2 has a stray quote"),
        ({"a.csv": "path,identity\n"}, "a.csv names no image"),
        ({"a.csv": "path,identity\na,b.png,1"}, "a.csv line 2 has more cells"),
        ({"a.csv": "path,identity\na.png,007\nb.png,7"}, "'007' and '7' could be one identity"),
        ({"a.csv": "path,identity\na.png,Ann\nb.png,ann"}, "'Ann' and 'ann' could be one"),
        ({"a.csv": "path,identity\na.png,1", "b.csv": "path,identity\nb.png,1"}, "both a.csv and"),
        ({"a.csv": "path,identity\na.png,1", "test.csv": "path,identity\nb.png,1"}, "a split col"),
        ({"a.csv": "im/x/a.png,1", "im/x/a.png": "", "im/y/b.png": ""}, "a.csv needs the header"),
        ({"test/1/a.png": "", "gallery/1/a.png": ""}, "both gallery and test could be"),
        ({"list_train.txt": "0/0_0_01_x.jpg 0"}, "needs a folder train or mask_train_v2"),
        ({"list_train.txt": "a.jpg 0", "train/a.jpg": ""}, "line 1: 'a.jpg' has no camera"),
        ({"east/01_c1.png": "", "east/02_c1.png": "", "west/01_c2.png": ""}, "another identity in"),
        ({"test/query/1/a.png": "", "test/Gallery/1/a.png": "", "train/2/a.png": ""}, "move them"),
        ({"a.png": "", "b.png": ""}, "unknown layout"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=message):
        layout_of(tmp_path)


def test_a_table_without_splits_takes_those_of_its_images_folders(tmp_path):
    rows = [("im/Train/a.png", 1), ("im/query/a.png", 2), ("im/bounding_box_test/a.png", 2)]
    assert labels_of(write_table(tmp_path, rows, "path,identity")) == {
        "train": [("1", None)],
        "query": [("2", None)],
        "gallery": [("2", None)],
    }
    assert list(labels_of(write_table(tmp_path, rows[:1], "path,identity"))) == ["unsplit"]
    with pytest.raises(DataError, match=r"b\.png lies in none.* split column"):
        layout_of(write_table(tmp_path, [*rows, ("b.png", 3)], "path,identity"))


def test_junk_is_junk_in_a_column_that_was_saved_as_decimals(tmp_path):
    write_table(tmp_path, [("a.png", 1.0), ("b.png", -1.0), ("c.png", "-1.00")], "path,identity")
    assert labels_of(tmp_path) == {"unsplit": [("1.0", None)]}
