"""What is held out from weights that were trained before."""

import pytest

from tests.text_to_motion.conftest import notices_of
from tests.text_to_motion.datasets import WHOLE, noise, plain_clips, write_clips
from trainers.errors import DataError

IDS = [f"{number:02d}" for number in range(40)]
QUARTER = {"validation_share": 0.25}


@pytest.fixture
def first(read, tmp_path):
    return read(write_clips(tmp_path, plain_clips(IDS[:20])), **QUARTER)


@pytest.mark.parametrize("kind", ["train", "evaluate"])
def test_another_seed_holds_out_nothing_that_was_trained_on(read, tmp_path, first, kind):
    assert read(tmp_path, split_seed=1, **QUARTER).ids != first.ids
    later = read(tmp_path, first.facts, kind, split_seed=1, **QUARTER)
    assert later.ids["validation"] == first.ids["validation"]
    assert not notices_of(later.transcript)


def test_most_new_clips_are_trained_on_and_all_jobs_are_remembered(read, tmp_path, first):
    second = read(write_clips(tmp_path, plain_clips(IDS)), first.facts, **QUARTER)
    assert second.ids["validation"][:5] == first.ids["validation"]
    assert len(second.ids["validation"]) == 10 and second.ids["validation"][5] >= IDS[20]
    assert read(tmp_path, second.facts, resumed=True, **QUARTER).ids == second.ids

    elsewhere = write_clips(tmp_path / "other", {"a": (noise(seed=99), WHOLE)})
    third = read(elsewhere, second.facts)
    scored = read(tmp_path, third.facts, "evaluate", **QUARTER)
    assert scored.ids == {"validation": second.ids["validation"]}


def test_a_clip_is_known_under_another_name(read, tmp_path, first):
    for file in list(tmp_path.glob("*/*.*")):
        file.rename(file.with_stem(file.stem[::-1] + "x"))
    held = read(tmp_path, first.facts, "evaluate", **QUARTER).ids["validation"]
    assert sorted(id[1::-1] for id in held) == first.ids["validation"]


def test_scores_on_trained_clips_are_never_silent(read, tmp_path, first):
    everything = read(tmp_path).facts
    with pytest.raises(DataError, match="trained on all of these clips"):
        read(tmp_path, everything, "evaluate", **QUARTER)
    assert "5 of the 5 validation" in notices_of(read(tmp_path, everything, **QUARTER).transcript)
    unknown = {key: value for key, value in first.facts.items() if key != "trained_on"}
    assert "do not say" in notices_of(read(tmp_path, unknown, "evaluate", **QUARTER).transcript)
    listed = read(write_clips(tmp_path, {}, test=IDS[:20]), first.facts, "evaluate")
    assert "trained on 15 of the 20 test samples" in notices_of(listed.transcript)
