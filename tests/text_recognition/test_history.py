"""Crops that a job's weights were trained on are not scored."""

from functools import cache

import pytest

from tests.text_recognition.datasets import write, write_lmdb
from trainers.text_recognition import history


def write_list(folder, labels):
    lines = "".join(f"{label}.png\t{label}\n" for label in labels)
    return write(folder, {"gt.txt": lines} | {f"{label}.png": 9 for label in labels})


@pytest.fixture(params=[write_list, write_lmdb])
def first(request, tmp_path):
    """A dataset of the first so many crops."""
    return cache(
        lambda count: request.param(tmp_path / str(count), [f"w{n}" for n in range(count)])
    )


def test_a_chain_of_jobs_on_growing_data_validates_on_unseen_crops(prepare, first):
    job, trained, held = None, set(), set()
    for seed, count in enumerate([40, 60, 100]):
        job = prepare(first(count), after=job, validation_share=0.2, split_seed=seed)
        trained.update(job.labels["train"])
        assert trained.isdisjoint(job.labels["validation"])
        assert held < (held := set(job.labels["validation"]))
        assert (len(held), job.notices) == (count / 5, [])
    again = prepare(first(100), "evaluate", job, validation_share=0.2, split_seed=seed)
    assert (again.labels, again.notices) == (job.labels, [])


def test_a_changed_list_is_scored_without_the_crops_that_were_trained_on(prepare, first):
    job = prepare(first(20), validation_share=0.2)
    scored = prepare(first(22), "evaluate", job)
    assert set(scored.labels["test"]) == {*job.labels["validation"], "w20", "w21"}
    assert "skipped 16 that the weights were trained on" in scored.notices[0]


def test_seen_crops_are_not_scored_silently(prepare, first):
    job = prepare(first(20))
    (notice,) = prepare(first(20), after=job, validation_share=0.2).notices
    assert "trained on 4 held-out crops" in notice
    assert "labels differ" in prepare(first(10), "evaluate", job).notices[0]


def test_nor_are_they_where_there_are_too_many_to_record(prepare, first, monkeypatch):
    monkeypatch.setattr(history, "MOST_RECORDED", 19)
    job = prepare(first(20), validation_share=0.2)
    assert not prepare(first(20), after=job, validation_share=0.2).notices
    (notice,) = prepare(first(20), after=job, validation_share=0.2, split_seed=1).notices
    assert "another split_seed" in notice
    assert "labels differ" in prepare(first(22), "evaluate", job).notices[0]
