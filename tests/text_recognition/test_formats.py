import csv
import io
import json
import mmap
import unicodedata

import numpy as np
import pytest
from PIL import Image

from tests.text_recognition.datasets import shades, write, write_lmdb
from trainers.engine.images import open_image
from trainers.errors import DataError

LABELS = ["café au lait", "007", "1.50", "NA", "yes, no; or", 'say "hi"', "a\\b", '"quoted"']
NAMES = ["a b.png", "c,d.png", *(f"{number}.PNG" for number in range(2, len(LABELS)))]
ROWS = list(zip(NAMES, LABELS, strict=True))


def images(folder=""):
    return {f"{folder}{name}": shade for shade, name in enumerate(NAMES)}


def lines(form, folder=""):
    return "".join(form.format(folder + name, label) + "\n" for name, label in ROWS)


def spreadsheet(rows, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows(rows)
    return out.getvalue()


def icdar(label):
    return label.replace("\\", "\\\\").replace('"', '\\"')


CLEAN = lines("{}\t{}", "img/")
LISTS = {
    "tabs": CLEAN,
    "spaces": lines("{} {}", "img/"),
    "paddle-sizes": lines("{}\t{}\t100\t32", "img/"),
    "easyocr": "filename,words\n" + lines("{},{}", "img/"),
    "icdar": "".join(f'img/{name}, "{icdar(label)}"\r\n' for name, label in ROWS),
    "bom-crlf-blank-lines": CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "utf16-backslashes": lines("{}\t{}", ".\\img\\").encode("utf-16"),
    "title-and-header": f"My .png words\n\nImage\tLabel\n{CLEAN}\t\n",
    "title-that-looks-like-a-heading": f"Labels\nDatei\tWort\n{CLEAN}",
    "decomposed-and-nbsp": unicodedata.normalize("NFD", CLEAN).replace("au ", "au\xa0"),
    "other-case-in-paths": CLEAN.replace("img/", "IMG/").replace(".PNG", ".png"),
    "names-alone": lines("{}\t{}"),
    "csv": spreadsheet([("file", "text"), *ROWS]),
    "csv-without-header": spreadsheet(ROWS),
    "csv-semicolons": "sep=;\n" + spreadsheet([("Datei", "Wort"), ("", ""), *ROWS], delimiter=";"),
    "csv-all-quoted": spreadsheet(ROWS, quoting=csv.QUOTE_ALL),
    "csv-tabs": spreadsheet(ROWS, delimiter="\t"),
    "csv-empty-columns": spreadsheet([*row, "", ""] for row in ROWS),
    "csv-label-first": spreadsheet(row[::-1] for row in ROWS),
    "csv-more-columns": spreadsheet(
        [("", "path", "by", "Label"), *((n, a, "me", b) for n, (a, b) in enumerate(ROWS))]
    ),
}
LAYOUTS = {
    **{name: images("img/") | {"gt.txt": text} for name, text in LISTS.items()},
    "easyocr-beside": images("en/") | {"en/labels.csv": "filename,words\n" + lines("{},{}")},
    "list-in-a-folder": images("images/") | {"labels/train.txt": lines("{}\t{}", "../images/")},
    "doctr": images("images/") | {"labels.json": json.dumps(dict(ROWS)).replace('"1.50"', "1.50")},
    "sidecars": images("IMG/") | {f"label/{name[:-4]}.TXT": label for name, label in ROWS},
    "sidecars-beside": images() | {f"{name[:-4]}.gt.txt": f"{label}\r\n" for name, label in ROWS},
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_every_way_of_saving_labels_gives_the_same_samples(prepare, tmp_path, files):
    prepared = prepare(write(tmp_path, files))
    read = zip(shades(prepared.pixels["train"]), prepared.labels["train"], strict=True)
    assert sorted(read) == list(enumerate(LABELS))
    assert prepared.skipped == {}


@pytest.mark.parametrize("megabytes", [0, 1], ids=["streamed", "cached"])
def test_lmdb_records_count_from_one(prepare, tmp_path, megabytes):
    prepared = prepare(write_lmdb(tmp_path, LABELS), cache_megabytes=megabytes)
    assert prepared.labels["train"] == LABELS
    assert shades(prepared.pixels["train"]) == list(range(len(LABELS)))


def test_mjsynth_labels_come_from_the_file_names(prepare, tmp_path):
    names = ["30/7/182_slinking_71711.jpg", "31/1/9_REMODELERS_64541.jpg"]
    listed = [f"./{name} {name[-9:-4]}\n" for name in names]
    files = {
        "annotation.txt": "".join(listed),
        "annotation_train.txt": listed[0],
        "annotation_test.txt": listed[1],
        "imlist.txt": "\n".join(names),
        "lexicon.txt": "slinking\nremodelers\n",
    }
    prepared = prepare(write(tmp_path, dict.fromkeys(names, 0) | files))
    assert prepared.labels == {"train": ["slinking"], "test": ["REMODELERS"]}


def test_absolute_paths_are_fine_inside_the_dataset(prepare, tmp_path):
    write(tmp_path, {"outside.png": 1, "data/a.png": 2})
    listed = f"{tmp_path}/data/a.png\tin\n{tmp_path}/outside.png\tout\n../outside.png\tout\n"
    prepared = prepare(write(tmp_path / "data", {"gt.txt": listed}))
    assert prepared.labels["train"] == ["in"]
    assert prepared.skipped["with a path outside the dataset"].count == 2


def test_a_flawed_line_right_under_the_header_is_reported(prepare, tmp_path):
    prepared = prepare(write(tmp_path, images() | {"gt.csv": "file,text\n2,lost\n3.PNG,kept\n"}))
    assert prepared.skipped["without a path and a label"].examples == ["gt.csv line 2: '2,lost'"]


def test_a_cell_with_a_line_break_costs_only_its_own_row(prepare, tmp_path):
    rows = [("2.PNG", "two\nlines"), ("3.PNG", "1,50")]
    prepared = prepare(write(tmp_path, images() | {"labels.csv": spreadsheet(rows)}))
    assert prepared.labels["train"] == ["1,50"]
    assert [entry.examples[0][:17] for entry in prepared.skipped.values()] == ["labels.csv line 1"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"gt.txt": "2.PNG\tok\n3.PNG\tcafé\n".encode("latin-1")}, "gt.txt line 2 is not UTF-8"),
        ({"gt.csv": "2.PNG,12,50\n3.PNG,1,99\n"}, "gt.csv line 1 has more than two columns"),
        ({"gt.csv": "file,a,b\n2.PNG,x,y\n"}, "gt.csv line 2 has more than two columns"),
        ({"gt.csv": 'id,file,text\n1,2.PNG,"x\n2,3.PNG,y\n'}, "gt.csv line 2 has a stray quote"),
        ({"labels.json": '{"2.PNG": "a",\n}'}, "labels.json line . is not JSON"),
        ({"gt.txt": "9.png\tword\n"}, "gt.txt line 1: 9.png: no such file"),
        ({"data.mdb": b"junk" * 4096}, "is not a readable LMDB"),
        ({"notes.txt": "nothing here"}, "unknown layout"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(prepare, tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        prepare(write(tmp_path, images() | files))


def test_a_damaged_lmdb_is_explained(prepare, tmp_path):
    gaps = prepare(write_lmdb(tmp_path / "gaps", ["a", b"\xff", "c"], count="4"))
    assert gaps.labels["train"] == ["a", "c"]
    assert gaps.skipped["with a label that is not UTF-8"].examples[0].startswith("gaps record 2")
    assert gaps.skipped["without a label"].count == 1
    with pytest.raises(DataError, match="needs a num-samples key"):
        prepare(write_lmdb(tmp_path / "uncounted", ["a"], count=""))
    short = write_lmdb(tmp_path / "short", ["a"] * 500) / "data.mdb"
    short.write_bytes(short.read_bytes()[:16384])
    with pytest.raises(DataError, match=r"LMDB short is cut short|short is not a readable LMDB"):
        prepare(short.parent)


@pytest.mark.parametrize(
    ("text", "config", "charset"),
    [
        ("b\na\n\né\n", {}, "baé "),
        ("b\na\né\n", {"use_space_char": False}, "baé"),
        ("b\r\n \r\na \r\ne\u0301".encode("utf-16"), {"use_space_char": True}, "b aé"),
        ("baé\n", {}, "baé "),
        ("b\na\n\u03a9\n\u2126\n", {}, "ba\u03a9 "),
        ("b\na\n", {"charset": "ab"}, "ab"),
        ("b\na\n", {"dictionary": False}, " ab"),
        ("some\nwords\n", {}, " ab"),
    ],
)
def test_a_dictionary_gives_the_charset(prepare, tmp_path, text, config, charset):
    files = images() | {"gt.txt": "2.PNG\tab\n3.PNG\ta b\n", "my_dict.txt": text}
    assert prepare(write(tmp_path, files), **config).facts["charset"] == charset


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb\na\n", "line 3: 'a' is already on line 1"),
        ("a\n<unk>\nb\n", "line 2: '<unk>' is not one character"),
        ("\n", "holds no characters"),
    ],
)
def test_a_flawed_dictionary_is_refused(prepare, tmp_path, text, message):
    write(tmp_path, images() | {"gt.txt": "2.PNG\tab\n", "letters.txt": text})
    with pytest.raises(DataError, match=f"letters.txt {message}"):
        prepare(tmp_path, dictionary="letters.txt")


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    grey = np.arange(6, dtype=np.uint8).reshape(2, 3) * 50
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([np.zeros_like(grey), 255 - grey])).save(tmp_path / "clear.png")
    Image.fromarray(grey).convert("RGB").quantize().save(tmp_path / "palette.png")
    turned = Image.Exif()
    turned[0x0112] = 3
    Image.fromarray(grey[::-1, ::-1]).save(tmp_path / "turned.png", exif=turned)
    for file in tmp_path.iterdir():
        assert np.array_equal(open_image(str(file)).convert("L"), grey), file.name


def test_iiit5k_loads_alike_in_both_of_its_layouts(prepare, real_data):
    dataset = real_data / "text_recognition/iiit5k"
    listed = prepare(dataset)
    paired = prepare(dataset, train_sources="iiit5k_train", test_sources="iiit5k_test")
    assert [source.name for source in listed.report.sources] == ["gt_train.txt", "gt_test.txt"]
    assert paired.report.sources[0].name == "iiit5k_train/label"
    published = {"train": (2000, 1435, 254, 24), "test": (750, 573, 86, 48)}
    for split, counts in published.items():
        labels = listed.labels[split]
        assert counts == (
            len(labels),
            sum(label != label.lower() for label in labels),
            sum(not label.isalnum() for label in labels),
            max(map(len, labels)),
        )
        ours, theirs = (
            sorted(zip(each.labels[split], map(bytes, each.pixels[split]), strict=True))
            for each in (listed, paired)
        )
        assert ours == theirs


def test_a_damaged_lmdb_is_refused_by_name(prepare, tmp_path):
    file = write_lmdb(tmp_path / "train", ["a"] * 200) / "data.mdb"
    content, metadata = file.read_bytes(), 2 * mmap.PAGESIZE
    file.write_bytes(content[:metadata].ljust(len(content), b"\0"))
    with pytest.raises(DataError, match="LMDB train is damaged"):
        prepare(tmp_path)
