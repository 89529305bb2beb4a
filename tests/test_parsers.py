"""Seeded properties of the readers of users' files."""

import csv
import io
import json
import os
import struct
import unicodedata
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.engine.columns import Strings, append_strings
from trainers.errors import DataError
from trainers.files import inside, read_lines, write_json_lines
from trainers.reid.listing import list_msmt
from trainers.reid.table import Table
from trainers.text_recognition.formats.dictionary import read_dictionary
from trainers.text_recognition.formats.doctr import read_label_object
from trainers.text_recognition.formats.lists import LabelList
from trainers.text_to_motion.captions import parse_line, tidy
from trainers.video_inpainting.flow.files import MAGIC, read_flow
from trainers.video_inpainting.layout import _read_list

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

WORDS = st.text("ab É7.,;|\"'=\\#漢", min_size=1, max_size=8).map(str.strip).filter(bool)
LABELS = st.lists(WORDS, min_size=1, max_size=6)
SAVINGS = st.tuples(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\r"])
)
SHEETS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)
PIECES = [
    *"\t,;| \"'\n\r\0[]{}:#/\\é7\ufeff\x85",
    *("1.png", "a/2.jpg", "..", "label", "train", "path,identity\n", '{"1.png":', "0_1_2_3.jpg 4"),
    *("9" * 5000, "[" * 2000),
]
NONSENSE = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")

    def write(text, saving=("utf-8", "\n"), name="file.txt"):
        (folder / name).write_text(text, saving[0], newline=saving[1])
        return folder / name

    return write


def sheet(rows, options):
    csv.writer(out := io.StringIO(), lineterminator="\n", **options).writerows(rows)
    return out.getvalue()


@seeded
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n\0\ufeff"))), SAVINGS)
def test_only_line_breaks_end_a_line(save, lines, saving):
    assert list(read_lines(save("".join(f"{line}\n" for line in lines), saving))) == lines


@seeded
@given(LABELS, SAVINGS, SHEETS, st.permutations(range(3)))
def test_a_spreadsheet_of_labels_reads_back(save, labels, saving, options, order):
    rows = [["file", "label", "note"], *([f"{n}.png", text, "x"] for n, text in enumerate(labels))]
    file = save(sheet([[row[at] for at in order] for row in rows], options), saving)
    assert [entry[1:] for entry in LabelList(file)] == [([row[0]], row[1]) for row in rows[1:]]


@seeded
@given(LABELS.filter(lambda labels: '"' not in "".join(labels)), SAVINGS)
def test_a_list_with_tabs_reads_back(save, labels, saving):
    file = save("".join(f"my crops/{n}.png\t{text}\n" for n, text in enumerate(labels)), saving)
    assert [entry[2] for entry in LabelList(file)] == labels


@seeded
@given(LABELS, SAVINGS, SHEETS)
def test_a_spreadsheet_of_identities_reads_back(save, identities, saving, options):
    rows = [(f"{n}.png", identity, str(n)) for n, identity in enumerate(identities)]
    file = save(sheet([("People",), ("Path", "Identity", "Camera"), (), *rows], options), saving)
    assert Table.of(file).listings()["unsplit"].entries == rows


@pytest.mark.parametrize("camera", ["1", "01", "1.0", "1.00E+00", "１"])
def test_a_camera_is_its_number_however_a_spreadsheet_writes_it(save, camera):
    (listing,) = Table.of(save(f"path,identity,camera\na.png,Ann,{camera}")).listings().values()
    assert listing.entries[0].camera == "1"


@seeded
@given(st.lists(st.characters(categories="LNPS"), min_size=2, unique=True), SAVINGS)
def test_a_dictionary_reads_back_in_its_order(save, characters, saving):
    composed = "".join(unicodedata.normalize("NFC", each) for each in characters)
    assert read_dictionary(save("\n".join(characters), saving)) == "".join(dict.fromkeys(composed))


@seeded
@given(WORDS, st.floats(0, 100), st.floats(0.1, 100))
def test_a_caption_with_all_its_fields_reads_back(text, start, length):
    caption, *times = parse_line(f"{text}#walk/VERB#{start}#{start + length}")
    assert (*caption, *times) == (tidy(text), "walk/VERB", start, start + length)


READERS = {
    "labels.txt": lambda file: list(LabelList(file)),
    "labels.json": lambda file: list(read_label_object(file)),
    "dict.txt": read_dictionary,
    "people.csv": lambda file: (table := Table.of(file)) and table.listings(),
    "list_train.txt": lambda file: list_msmt([file], "train"),
    "val.txt": lambda file: list(_read_list(file, {"a": []})),
    "val.json": lambda file: list(_read_list(file, {"a": []})),
}


@settings(seeded, max_examples=300)
@given(NONSENSE)
def test_any_text_is_read_or_refused_by_name(save, text):
    for name, read in READERS.items():
        try:
            read(save(text, name=name))
        except DataError as error:
            assert name in str(error)
    with suppress(ValueError):
        caption, start, end = parse_line(text)
        assert caption.text and 0 <= start <= end


@seeded
@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", "C:", "\0"])).map("".join))
def test_a_typed_path_stays_in_its_folder(name):
    if (path := inside(name)) is not None:
        assert (
            os.path.commonpath([os.path.abspath(os.path.join("/data", path)), "/data"]) == "/data"
        )


@seeded
@given(st.integers(-1, 3) | st.just(2**31 - 1), st.integers(-1, 3), st.integers(0, 18))
def test_a_flow_file_is_read_only_if_its_length_fits(save, width, height, words):
    file = save("", name="a.flo")
    file.write_bytes(MAGIC + struct.pack("<ii", width, height) + bytes(4 * words))
    if min(width, height) > 0 and words in (width * height, 2 * width * height):
        assert read_flow(file).shape == (height, width, 2)
    else:
        with pytest.raises(ValueError, match=r"not a \.flo|does not fit|the limit"):
            read_flow(file)


@settings(seeded, max_examples=30)
@given(st.lists(st.lists(st.text(st.characters(exclude_characters="\0")), max_size=4), min_size=1))
def test_a_column_of_strings_reads_back(tmp_path_factory, parts):
    file = tmp_path_factory.mktemp("column") / "labels"
    for part in parts:
        append_strings(file, part)
    column, strings = Strings(file), [each for part in parts for each in part]
    assert list(column) == [column[row] for row in np.arange(len(column))] == strings


def test_a_result_list_is_json_even_where_a_score_is_no_number(tmp_path):
    file = tmp_path / "results.jsonl"
    write_json_lines(file, [{"text": "NaN", "score": np.nan, "range": [-np.inf, 0.5]}])
    assert json.loads(file.read_text()) == {"text": "NaN", "score": None, "range": [None, 0.5]}
