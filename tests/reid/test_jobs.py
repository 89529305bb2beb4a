import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18

from tests.support.tasks import make_task, result_of, weights_file, weights_of
from trainers.engine.checkpoints import TensorFile
from trainers.engine.contract import check_trainer
from trainers.engine.isolated import run_isolated
from trainers.protocol import STATE_FILE, Artifact, Failed
from trainers.reid.descriptor import REID
from trainers.reid.sample import write_sample

LEARNING = {
    "steps": 150,
    "precision": "fp32",
    "erasing": 0,
    "validation_share": 0,
    "optimizer": {"lr": 2e-3},
}
RANKS = [f"{protocol}rank{k}" for protocol in ("", "allshots_", "cuhk03_") for k in (1, 5, 10)]
SCORES = {"mAP", "mAP_trapezoid", *RANKS, "queries", "skipped_queries"}


@pytest.mark.parametrize(
    "changes",
    [
        {"loss": "strong", "distance": "cosine", "rerank": True, "accumulate": 1},
        {"loss": "softmax", "crop": "zoom", "distance": "kissme"},
        {"loss": "oim", "optimizer": {"name": "sgd", "lr": 0.1, "nesterov": True}},
        {"loss": "triplet", "trunk_lr_factor": 0.5},
    ],
    ids=lambda changes: changes["loss"],
)
def test_every_loss_resumes_bit_for_bit(changes, tmp_path):
    check_trainer(REID, tmp_path, changes)


def artifact(run, path):
    (file,) = [each.file for each in run.outcome.artifacts if each.path == path]
    return file


def rows_of(run, path):
    return list(map(json.loads, artifact(run, path).read_text().splitlines()))


@pytest.fixture(scope="module")
def trained(people, tmp_path_factory):
    return run_isolated(make_task(REID, people, tmp_path_factory.mktemp("trained")))


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Enough people that what is learnt of them carries over to others."""
    folder = tmp_path_factory.mktemp("crowd")
    write_sample(folder, 800)
    return folder


@pytest.mark.parametrize("loss", ["strong", "softmax", "oim", "triplet"])
def test_every_loss_learns_to_match_strangers(job, crowd, loss):
    run = job(crowd, LEARNING | {"loss": loss})
    series = run.series("train/")
    # From the warm-up's end: a triplet embedding starts as one point, where the loss is the margin.
    assert series["train/loss"][-1][1] < dict(series["train/loss"])[50]
    assert series["train/precision"][-1][1] > series["train/precision"][0][1]
    untrained = job(crowd, LEARNING | {"loss": loss, "steps": 1})
    assert result_of(run)["test/mAP"] > result_of(untrained)["test/mAP"] + 0.1


def test_training_reports_every_score_with_its_files(trained):
    assert set(trained.series("validation/")) == {f"validation/{name}" for name in SCORES}
    assert "previews/matches/000000040.png" in [each.path for each in trained.all(Artifact)]
    scores, results = result_of(trained), rows_of(trained, "results.jsonl")
    assert all(0 <= scores[f"test/{name}"] <= 1 for name in ("mAP", "mAP_trapezoid", *RANKS))
    assert len(results) == scores["test/queries"] == 20
    assert np.mean([row["ap"] for row in results]) == pytest.approx(scores["test/mAP"])
    assert np.mean([row["first_match"] == 1 for row in results]) == scores["test/rank1"]
    curves = json.loads(artifact(trained, "cmc.json").read_text())
    assert curves["cuhk03"][4] == scores["test/cuhk03_rank5"]
    assert artifact(trained, "matches.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("config", [{}, {"distance": "cosine", "rerank": True}], ids=str)
def test_prediction_ranks_as_evaluation_does(job, people, trained, tmp_path, config):
    dataset = tmp_path / "upload"
    shutil.copytree(people, dataset / "set", ignore=shutil.ignore_patterns("*_train"))
    (dataset / "set/query/0001_c1s1_broken.jpg").write_text("not a picture")
    config, weights = config | {"matches": 60}, weights_file(trained)
    evaluated = job(dataset, config, kind="evaluate", weights=weights)
    predicted = job(dataset, config, kind="predict", weights=weights)
    assert result_of(predicted) == {"embeddings": 80, "skipped": 1, "queries": 20}
    assert ("re-ranked" in result_of(evaluated)["test/distance"]) == ("rerank" in config)

    results, answers = rows_of(evaluated, "results.jsonl"), rows_of(predicted, "matches.jsonl")
    for result, answer in zip(results, answers, strict=True):
        assert answer["file"] == f"set/{result['file']}"
        query, *found = (each["file"].split("/")[-1] for each in (answer, *answer["matches"]))
        counted = [name[:4] for name in found if name[:7] != query[:7]]
        assert counted.index(query[:4]) + 1 == result["first_match"]

    if "rerank" not in config:
        files = [row["file"] for row in rows_of(predicted, "embeddings.jsonl")]
        features = dict(zip(files, np.load(artifact(predicted, "embeddings.npy")), strict=True))
        for match in answers[-1]["matches"]:
            difference = features[answers[-1]["file"]] - features[match["file"]]
            assert difference @ difference == pytest.approx(match["distance"], abs=1e-5)


def test_any_folder_of_images_gets_embeddings(job, people, trained):
    predicted = job(people / "query", kind="predict", weights=weights_file(trained))
    assert result_of(predicted) == {"embeddings": 20, "skipped": 0}
    assert np.load(artifact(predicted, "embeddings.npy")).shape == (20, 192)


def test_without_cameras_only_a_querys_own_file_is_left_out(job, people, trained, tmp_path):
    first, *others = sorted((people / "query").iterdir())
    places = ["a/1", "a/copy", "b/1", "b/2", "b/3", "c/1", "c/2", "alone/1"]
    for place, file in zip(places, [first, first, *others], strict=False):
        (tmp_path / "set/test" / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / f"set/test/{place}.jpg")
    evaluated = job(tmp_path / "set", kind="evaluate", weights=weights_file(trained))
    scores, results = result_of(evaluated), rows_of(evaluated, "results.jsonl")
    assert (scores["test/queries"], scores["test/skipped_queries"]) == (7, 1)
    assert [row["first_match"] for row in results[:3]] == [1, 1, None]


def test_the_oim_table_is_saved_and_untouched_by_validation(job, people):
    tables = [
        weights_of(job(people, {"loss": "oim", "steps": 3, "evaluate_every": every})).tensors[
            "objective.table"
        ]
        for every in (1, 3)
    ]
    assert tables[0].equal(tables[1])
    assert tables[0].norm(dim=1).max() == pytest.approx(1)


def test_two_devices_fill_one_oim_table_from_the_whole_batch(people, tmp_path):
    config = {"loss": "oim", "steps": 1, "batch_size": 4}
    one, two = (run_isolated(make_task(REID, people, tmp_path, config), ranks=n) for n in (1, 2))
    tables = [weights_of(run).tensors["objective.table"] for run in (one, two)]
    assert tables[0].any(1).equal(tables[1].any(1))
    assert tables[0].any(1).sum() > 2
    state = TensorFile.read(two.checkpoint().folder / STATE_FILE).tensors
    assert state["rank1.objective.table"].equal(tables[1])


def test_imagenet_weights_are_needed_once_and_missed_at_once(job, people, tmp_path):
    file, published = tmp_path / "imagenet.safetensors", resnet18().state_dict()
    config = {
        "network": "resnet18",
        "pretrained": str(file),
        "steps": 1,
        "trunk_lr_factor": 1e-30,
        "optimizer": {"name": "sgd", "momentum": 0},
    }
    missed = job(people, config)
    assert missed.outcome == Failed(
        "weights_gone", f"config.pretrained: the worker finds no {file}"
    )
    assert not missed.all(Artifact)

    save_file(published, file)
    trained = job(people, config)
    name = "layer4.1.conv2.weight"
    torch.testing.assert_close(weights_of(trained).tensors[f"trunk.{name}"], published[name])
    file.unlink()
    evaluated = job(people, config, kind="evaluate", weights=weights_file(trained))
    assert result_of(evaluated)["test/mAP"] == result_of(trained)["test/mAP"]
