import json
from dataclasses import replace

import pytest

from tests.support.tasks import result_of, weights_file, weights_of
from tests.text_recognition.conftest import TEXT
from tests.text_recognition.datasets import write_lmdb
from trainers.engine.contract import check_trainer
from trainers.protocol import Artifact
from trainers.text_recognition.networks import NETWORKS
from trainers.text_recognition.sample import write_sample

MIXED = {"train_sources": [{"path": "gt_train.txt", "ratio": 0.7}, {"path": "db", "ratio": 0.3}]}
STREAMED = {"cache_megabytes": 0, "loader_workers": 2}
DATA = {"crnn": MIXED | STREAMED, "grcnn": MIXED, "sar": STREAMED, "satrn": {"accumulate": 1}}


def write_two_sources(folder, samples):
    """The second is small enough to restart often, and has a crop that cannot be read."""
    write_sample(folder, samples)
    rows = [line.split("\t") for line in (folder / "gt_train.txt").read_text().splitlines()]
    pictures = [(folder / name).read_bytes() for name, _ in rows[:20]]
    write_lmdb(folder / "db", [label for _, label in rows[:20]], [b"junk", *pictures[1:]])


@pytest.mark.parametrize("network", NETWORKS)
def test_every_network_resumes_bit_for_bit(network, tmp_path):
    changes = {"network": network, "distort": 0.5, "batch_size": 8, "max_length": 8}
    descriptor = replace(TEXT, write_sample=f"{__name__}:write_two_sources")
    check_trainer(descriptor, tmp_path, changes | DATA.get(network, {}))


def test_a_fine_tuning_job_resumes_without_its_starting_weights(job, words, tmp_path):
    start = weights_file(job(words))
    dataset = write_lmdb(tmp_path / "digits", ["1", "23"] * 10)
    unbroken = job(dataset, weights=start)
    paused = job(dataset, weights=start, stop_at=("training", 1))
    assert weights_of(unbroken).about["facts"]["charset"].endswith("z123")
    assert result_of(job(dataset, resume=paused.checkpoint().folder)) == result_of(unbroken)


def rows_of(run, path):
    (file,) = [each.file for each in run.outcome.artifacts if each.path == path]
    return list(map(json.loads, file.read_text("utf-8").splitlines()))


@pytest.mark.parametrize("network", ["crnn", "sar"])
def test_evaluation_and_prediction_read_alike_and_write_every_result(job, words, network):
    config = {"network": network, "steps": 30, "evaluate_every": 30, "optimizer": {"lr": 0.01}}
    trained = job(words, config)
    weights = weights_file(trained)
    evaluated = job(words, config, kind="evaluate", weights=weights)
    predicted = job(words / "test", config, kind="predict", weights=weights)

    assert set(trained.series("train/", "validation/")) == {
        *(f"train/{name}" for name in ("loss", "accuracy", "one_minus_ned", "lr")),
        *(f"validation/{name}" for name in ("loss", "accuracy", "one_minus_ned", "cer", "samples")),
    }
    (preview,) = [each.file for each in trained.all(Artifact) if "readings" in each.path]
    assert len(preview.read_text().splitlines()) == 1 + 10

    scores, results = result_of(evaluated), rows_of(evaluated, "results.jsonl")
    assert scores.items() >= {"test/protocol": "exact", "test/samples": 20}.items()
    truths = (words / "gt_test.txt").read_text().splitlines()
    assert [f"{row['file']}\t{row['truth']}" for row in results] == truths
    errors = sum(row["distance"] for row in results)
    assert errors / sum(len(row["truth"]) for row in results) == scores["test/cer"]
    counts = [row["count"] for row in rows_of(evaluated, "confusions.jsonl")]
    assert (sum(counts), counts) == (errors, sorted(counts, reverse=True))
    assert rows_of(evaluated, "sources.jsonl")[0]["cer"] == scores["test/cer"]
    assert [
        (row["text"], row["confidence"]) for row in rows_of(predicted, "predictions.jsonl")
    ] == [(row["prediction"], row["confidence"]) for row in results]


@pytest.mark.parametrize("network", ["crnn", "fan"])
def test_truths_that_cannot_be_spelt_stay_in_the_scores(job, words, own_words, network):
    with open(own_words / "gt_test.txt", "a", encoding="utf-8") as listing:
        listing.write(f"test/00001.jpg\t文字\ntest/00001.jpg\t{'a' * 60}\n")
    config = {"network": network, "max_length": 8}
    with_strangers = job(own_words, config)
    # Other batches too: the loss is a mean over samples or characters, not over batches.
    without = job(
        words, config | {"batch_size": 3}, kind="evaluate", weights=weights_file(with_strangers)
    )
    assert result_of(with_strangers)["test/samples"] == result_of(without)["test/samples"] + 2
    assert result_of(with_strangers)["test/loss"] == pytest.approx(result_of(without)["test/loss"])


@pytest.mark.parametrize("network", ["crnn", "satrn"])
def test_fine_tuning_on_thousands_of_chinese_characters(job, words, tmp_path, network):
    chinese = [chr(0x4E00 + number) for number in range(6000)]
    dataset = write_lmdb(
        tmp_path / "chinese/train", [a + b for a, b in zip(chinese, chinese[:40], strict=False)]
    ).parent
    (dataset / "ppocr_keys_v1.txt").write_text("\n".join([*chinese, "k"]), "utf-8")
    config = {"network": network, "max_length": 8}
    first = job(words, config)
    tuned = job(dataset, config | {"optimizer": {"lr": 1e-30}}, weights=weights_file(first))
    before, after = (
        weights.tensors["network.classifier.weight"][-len(charset) :][charset.index("k")]
        for weights in map(weights_of, (first, tuned))
        for charset in [weights.about["facts"]["charset"]]
    )
    assert len(weights_of(tuned).about["facts"]["charset"]) == 6001
    assert before.equal(after)
    assert result_of(tuned)["validation/samples"] == 4
