import json

import numpy as np
import pytest

from tests.text_to_motion.conftest import notices_of
from tests.text_to_motion.datasets import WHOLE, noise, plain_clips, write_clips
from trainers.errors import DataError
from trainers.protocol import Artifact
from trainers.text_to_motion.captions import parse_line
from trainers.text_to_motion.clips import Item
from trainers.text_to_motion.features import Scaling, joint_positions


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("he runs.#he/PRON run/VERB#0.0#0.0", ("he runs.", "he/PRON run/VERB", 0, 0)),
        ("he runs.#he/PRON run/VERB#nan#NaN", ("he runs.", "he/PRON run/VERB", 0, 0)),
        (" he\u00a0 runs # run/VERB # 1,5 # 4 ", ("he runs", "run/VERB", 1.5, 4)),
        ("pose #3#pose/NOUN#0#0", ("pose #3", "pose/NOUN", 0, 0)),
        ("he runs#run/VERB", ("he runs", "run/VERB", 0, 0)),
        ("he runs##2#5", ("he runs", "", 2, 5)),
        ("he runs#2#5", ("he runs", "", 2, 5)),
        ("he runs", ("he runs", "", 0, 0)),
    ],
)
def test_a_caption_may_lack_tags_and_times(line, expected):
    caption, start, end = parse_line(line)
    assert (*caption, start, end) == expected


@pytest.mark.parametrize(
    "line", ["#a/DET#0#0", "pose #3", "a#a/DET#1", "a##x#2", "a##-1#2", "a##0#inf", "a##3#2"]
)
def test_a_malformed_line_is_never_taken_for_a_caption(line):
    with pytest.raises(ValueError, match=r"expected caption#|empty|ends at"):
        parse_line(line)


@pytest.mark.parametrize(
    ("width", "config", "part", "to_the_end"),
    [(263, {}, (30, 100), 80), (251, {}, (18, 62), 50), (263, {"fps": 25}, (37, 125), 100)],
)
def test_a_timed_caption_is_an_item_cut_at_the_clips_rate(
    read, tmp_path, width, config, part, to_the_end
):
    motion = noise(150, width)
    text = f"{WHOLE}\n\nturns##1.5#5\nsits##4#60\nblinks##1#1.5\nsomeone strolls"
    reading = read(write_clips(tmp_path, {"a": (motion, text)}), **config)
    found = {
        tuple(caption.text for caption in item.captions): item.motion.tolist()
        for item in reading.splits["train"]
    }
    assert found == {
        ("a person walks.", "someone strolls"): motion.tolist(),
        ("turns",): motion[slice(*part)].tolist(),
        ("sits",): motion[to_the_end:].tolist(),
    }
    assert list(reading.skipped) == ["part too short"]


def test_every_skipped_clip_is_reported_by_id_and_reason(read, tmp_path):
    with_nan = noise()
    with_nan[7, 3] = np.nan
    clips = {
        "shortest": (noise(40), WHOLE),
        "longest": (noise(199).astype(np.float64), f"broken#line\n{WHOLE}"),
        "short": (noise(39), WHOLE),
        "long": (noise(200), WHOLE),
        "nan": (with_nan, WHOLE),
        "narrow": (noise(width=251), WHOLE),
        "flat": (noise()[0], WHOLE),
        "pickled": (np.array([print]), WHOLE),
        "cut": (noise(), WHOLE),
        "no_motion": (None, WHOLE),
        "no_text": (noise(), None),
        "blank": (noise(), "\n \n"),
        "latin": (noise(), "caf\xe9".encode("latin-1")),
    }
    dataset = write_clips(tmp_path / "set", clips, train=[*clips, "../../outside", "shortest"])
    cut = dataset / "new_joint_vecs/cut.npy"
    cut.write_bytes(cut.read_bytes()[:1000])
    for reading in read(dataset), read(dataset):  # The second comes from the cache.
        assert reading.ids == {"train": ["shortest", "longest"]}
        (listing,) = reading.transcript.all(Artifact)
        rows = map(json.loads, listing.file.read_text().splitlines())
        assert {row["id"]: row["reason"] for row in rows} == {
            "shortest": "repeated",
            "longest": "malformed line",
            "short": "too short",
            "long": "too long",
            "nan": "not finite",
            "narrow": "wrong width",
            "flat": "wrong width",
            "pickled": "unreadable",
            "cut": "unreadable",
            "no_motion": "missing file",
            "no_text": "missing file",
            "blank": "no caption",
            "latin": "unreadable",
            "../../outside": "outside the dataset",
        }
        assert reading.skipped["not finite"] == ["nan: frame 7 holds NaN or infinity"]


def test_files_as_people_save_them_read_like_clean_ones(read, tmp_path):
    clips = plain_clips(["m1", "2", "3"])
    clean = read(write_clips(tmp_path / "clean", clips, train=["m1", "2"], val=["3"]))
    clips["2"] = clips["2"][0], f"\r\n{WHOLE}\r\n\r\n".encode("utf-16")
    saved = write_clips(tmp_path / "archive/HumanML3D", clips, Validation=["3.npy"])
    (saved / "Train.TXT").write_bytes('\ufeff"m1";\r\n\r\n 2 \r\n'.encode())
    (saved / "new_joint_vecs/m1.npy").rename(saved / "new_joint_vecs/M1.NPY")
    (saved / "texts").rename(saved / "Texts")
    reading = read(saved.parent)
    assert (reading.fingerprint, reading.skipped) == (clean.fingerprint, {})


def test_missing_statistics_come_from_the_training_clips_alone(read, tmp_path):
    clips = plain_clips("ab") | {"c": (noise() + 100, WHOLE)}
    reading = read(write_clips(tmp_path, clips, train="ab", test="c"), feat_bias=25)
    frames = np.concatenate([clips[id][0] for id in "ab"])
    groups = np.split(frames.std(axis=0), [1, 3, 4, 67, 193, 259])
    biases = 25, 25, 25, 1, 1, 1, 25
    std = [np.full(len(g), g.mean() / bias) for g, bias in zip(groups, biases, strict=True)]
    np.testing.assert_allclose(reading.facts["mean"], frames.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(reading.facts["std"], np.concatenate(std), rtol=1e-5)
    assert "no Mean.npy" in notices_of(reading.transcript)
    assert not (tmp_path / "Mean.npy").exists()


@pytest.mark.parametrize(
    ("mean", "std", "message"),
    [
        (np.zeros(263), np.arange(263), "has 0 in column 0"),
        (np.full(263, np.nan), np.ones(263), "Mean.npy should hold"),
        (np.zeros(263), np.ones(251), "differ in length"),
        (np.zeros(251), np.ones(251), "is for KIT-ML, but the clips are laid out as HumanML3D"),
    ],
)
def test_unusable_statistics_are_refused(read, tmp_path, mean, std, message):
    np.save(tmp_path / "Mean.npy", mean)
    np.save(tmp_path / "Std.npy", std)
    with pytest.raises(DataError, match=message):
        read(write_clips(tmp_path, plain_clips("a")))


@pytest.mark.parametrize(
    ("clips", "lists", "message"),
    [
        (plain_clips("a"), {"train": "a", "val": ""}, "val.txt lists no clips"),
        (plain_clips("a"), {"train": "a", "test": "b"}, r"(?s)test.txt.*b: there is no"),
        (plain_clips("a"), {"val": "a", "valid": "a"}, "both val.txt and valid.txt"),
        (plain_clips("a", width=66), {}, r"\(66,\), not 263"),
        ({"a": (np.full((50, 263), 0.3), WHOLE)}, {}, "turn columns .* never change"),
        ({}, {}, "nothing usable"),
    ],
)
def test_a_dataset_that_cannot_work_is_refused_with_the_cause(
    read, tmp_path, clips, lists, message
):
    with pytest.raises(DataError, match=message):
        read(write_clips(tmp_path, clips, **lists))


def test_a_scored_clip_is_not_trained_on(read, tmp_path):
    assert read(write_clips(tmp_path, plain_clips("abc"), test="c")).ids["train"] == ["a", "b"]
    reading = read(write_clips(tmp_path, {}, train="abc", val="b"))
    assert reading.ids == {"train": ["a"], "validation": ["b"], "test": ["c"]}
    assert reading.skipped == {"scored": ["b: val.txt lists it too", "c: test.txt lists it too"]}


def test_holding_out_keeps_a_clip_with_its_parts_and_its_mirror(read, tmp_path):
    ids = [f"{mirror}{take}" for take in range(8) for mirror in ("", "M")]
    clips = {id: (noise(), f"{WHOLE}\npart##0.5#3") for id in ids}
    reading = read(write_clips(tmp_path, clips), validation_share=0.25)
    held, kept = ({id[-1] for id in reading.ids[split]} for split in ("validation", "train"))
    assert (len(held), len(kept), held & kept) == (2, 6, set())
    assert reading.report.splits == {"train": 24, "validation": 8}


def test_the_fingerprint_follows_content_and_not_dates(read, tmp_path):
    first = read(write_clips(tmp_path, plain_clips("ab"))).fingerprint
    assert read(write_clips(tmp_path, plain_clips("ab"))).fingerprint == first
    assert read(write_clips(tmp_path, {"b": (None, "he sits")})).fingerprint != first
    assert read(write_clips(tmp_path, {"b": (noise(seed=9), WHOLE)})).fingerprint != first


def test_a_long_clip_gives_every_window_and_a_short_one_itself():
    long, short = (Item("a", np.arange(frames), []) for frames in (199, 50))
    windows = [long.window(196, draw) for draw in np.linspace(0, 0.999, 20)]
    assert {(window[0], len(window)) for window in windows} == {(at, 196) for at in range(4)}
    assert len(short.window(196, 0.999)) == 50


def test_real_motion_capture_loads_whole(read, real_data):
    dataset = real_data / "text_to_motion/bandai_namco_2"
    reading = read(dataset)
    assert reading.report.splits == {"train": 249, "validation": 66, "test": 66}
    assert not reading.skipped
    given = Scaling.of(reading.facts)
    measured = Scaling.measure([item.motion for item in reading.splits["train"]], given.skeleton)
    np.testing.assert_allclose([measured.mean, measured.std], [given.mean, given.std], atol=1e-3)


def test_joints_of_a_humanml3d_clip_are_the_published_ones(real_data):
    sample = real_data / "text_to_motion/humanml3d_sample"
    joints = joint_positions(np.load(sample / "new_joint_vecs/012314.npy"))
    np.testing.assert_allclose(joints, np.load(sample / "new_joints/012314.npy"), atol=1e-5)


@pytest.mark.parametrize("spelling", ["Take1", "take1", "./Take1", "MTake1"])
@pytest.mark.parametrize("lists", [{}, {"train": ["Take1", "MTake1", "Take2"]}], ids=len)
def test_a_scored_clip_is_not_trained_on_mirrored_or_spelt_otherwise(
    read, tmp_path, spelling, lists
):
    clips = plain_clips(["Take1", "MTake1", "Take2"])
    assert read(write_clips(tmp_path, clips, test=[spelling], **lists)).ids["train"] == ["Take2"]


def test_holding_out_keeps_the_mirror_of_a_clip_whose_name_starts_with_m(read, tmp_path):
    write_clips(tmp_path, plain_clips(["Move1", "MMove1", "Move2", "MMove2"]))
    held = read(tmp_path, validation_share=0.25).ids["validation"]
    assert held in (["MMove1", "Move1"], ["MMove2", "Move2"])


def test_listed_clips_that_are_not_there_are_pointed_out(read, tmp_path):
    # A spreadsheet has dropped the zeros, and only the mirrored half is found.
    reading = read(write_clips(tmp_path, plain_clips(["007", "M007"]), train=["7", "M007"]))
    assert "train.txt: 1 of 2 clips lack a file, such as 7" in notices_of(reading.transcript)


def test_a_clip_with_a_damaged_header_is_skipped(read, tmp_path):
    file = write_clips(tmp_path, plain_clips("ab")) / "new_joint_vecs/a.npy"
    file.write_bytes(file.read_bytes().replace(b"}", b" ", 1))
    assert list(read(tmp_path).skipped) == ["unreadable"]
