import json

import av
import numpy as np
import pytest
import torch

from tests.support.tasks import make_task, result_of, weights_file, weights_of
from tests.text_to_motion.conftest import BRIEF, failure_of, notices_of, outputs_of, run_here
from tests.text_to_motion.datasets import noise, plain_clips, write_clips
from trainers.engine.batches import Draws, cut, moved
from trainers.engine.context import Context
from trainers.engine.model import trainer_class
from trainers.errors import DataError
from trainers.protocol import Artifact
from trainers.text_to_motion.descriptor import MOTION_EVALUATOR, TEXT_TO_MOTION
from trainers.text_to_motion.features import joint_positions

SCORES = "r_precision_1", "r_precision_2", "r_precision_3", "fid", "mm_dist", "diversity"
HANDS = [
    {"text": f"a person raises the {side} hand quickly.", "length": length}
    for side, length in (("left", 44), ("right", 40))
]


@pytest.fixture(scope="module")
def trained(motions, tmp_path_factory):
    config = BRIEF | {"steps": 400, "evaluate_every": 200, "optimizer": {"lr": 0.01}}
    return run_here(TEXT_TO_MOTION, motions, tmp_path_factory.mktemp("trained"), config)


def film_of(file):
    with av.open(file) as film:
        return sum(1 for _ in film.decode(video=0)), film.streams.video[0].average_rate


def test_predictions_follow_their_prompts_and_need_no_dataset(job, trained):
    predicted = job(None, {"prompts": HANDS}, kind="predict", weights=weights_file(trained))
    files = outputs_of(predicted)
    rows = list(map(json.loads, files["predictions.jsonl"].read_text().splitlines()))
    assert rows == [{"folder": f"00{at}", "fps": 20, **each} for at, each in enumerate(HANDS)]
    for row, (raised, hanging) in zip(rows, [(20, 21), (21, 20)], strict=True):
        features, joints = (
            np.load(files[f"{row['folder']}/{n}.npy"]) for n in ("features", "joints")
        )
        assert features.shape == (row["length"], 263)
        np.testing.assert_array_equal(joints, joint_positions(features))
        assert joints[-1, raised, 1] > joints[-1, hanging, 1] + 0.4
        assert film_of(files[f"{row['folder']}/motion.mp4"]) == (row["length"], 20)


def test_every_sampling_setting_matters_and_the_same_request_repeats(job, trained):
    def generate(**config):
        predicted = job(None, config, kind="predict", weights=weights_file(trained))
        return np.load(outputs_of(predicted)["000/features.npy"]).tobytes()

    changes = {"seed": 1, "sampling_steps": 3, "eta": 1, "guidance": 1, "precision": "bf16"}
    others = [generate(**{key: value}) for key, value in changes.items()]
    assert len({generate(), generate(), *others}) == 1 + len(changes)
    assert generate(sampler="ddpm") == generate(sampling_steps=1000, eta=1)


def test_a_job_previews_films_and_its_loss_falls(trained):
    (preview,) = [each for each in trained.all(Artifact) if each.path.startswith("previews/")]
    assert (preview.path, film_of(preview.file)) == ("previews/motion_0/000000400.mp4", (2, 20))
    assert (
        result_of(trained)["validation/loss"] < trained.series("train/loss")["train/loss"][0][1] / 3
    )


def test_the_loss_is_on_the_same_draws_in_any_job(job, motions, trained):
    config = {"seed": 5, "batch_size": 25, "split": "validation"}
    scored = job(motions, config, kind="evaluate", weights=weights_file(trained))
    assert result_of(scored)["validation/loss"] == pytest.approx(
        trained.series("validation/loss")["validation/loss"][-1][1], rel=1e-5
    )
    assert "need config.evaluator" in notices_of(scored)


def test_scores_have_intervals_and_tell_a_trained_model_from_an_untrained(
    job, motions, trained, judged
):
    config = {"evaluator": "mine", "replications": 3}
    scored = job(motions, config, kind="evaluate", weights=weights_file(trained), **judged)
    scores, untrained = result_of(scored), result_of(job(motions, config, **judged))
    replications = json.loads(outputs_of(scored)["replications.json"].read_text())
    for name in *SCORES, "multimodality", *(f"real_{name}" for name in SCORES):
        values = replications[name]
        assert scores[f"test/{name}"] == pytest.approx(np.mean(values))
        assert scores[f"test/{name}_ci95"] == pytest.approx(1.96 * np.std(values) / np.sqrt(3))
    assert scores["test/evaluator"].startswith("mine (sha256 ")
    assert scores["test/evaluator"] == untrained["test/evaluator"] == replications["evaluator"]
    assert (scores["test/group_size"], scores["test/diversity_pairs"]) == (16, 16)
    assert scores["test/real_mm_dist"] == untrained["test/real_mm_dist"]
    assert 0 < scores["test/real_fid"] < scores["test/fid"] < untrained["test/fid"] / 3
    assert scores["test/r_precision_3"] > 0.6 > 0.3 > untrained["test/r_precision_3"]
    assert scores["test/multimodality"] > 0


def test_the_published_recipe_resumes_bit_for_bit_on_kit_without_tags(job, tmp_path):
    clips = {str(at): (1000 * noise(24 + 25 * at, 251, at), f"step {at}") for at in range(8)}
    dataset = write_clips(tmp_path / "kit", clips)
    config = {"prediction": "noise", "feat_bias": 25, "attention": "full", "batch_size": 3}
    config |= {"steps": 5, "caption_dropout": 0, "convolution": 0, "ema": None, "prompts": []}
    unbroken, paused = job(dataset, config), job(dataset, config, stop_at=3)
    resumed = job(dataset, config, resume=paused.checkpoint().folder)
    assert paused.checkpoint().step == 3
    torch.testing.assert_close(
        weights_of(resumed).tensors, weights_of(unbroken).tensors, atol=0, rtol=0
    )
    (preview,) = [each.file for each in unbroken.all(Artifact) if each.path.endswith(".mp4")]
    assert film_of(preview)[1] == 12.5


def test_fine_tuning_keeps_the_weights_scaling_and_skeleton(job, trained, judged, tmp_path):
    weights = weights_file(trained)
    tuned = job(write_clips(tmp_path / "other", plain_clips("abc")), weights=weights)
    before, after = (weights_of(each).about["facts"] for each in (trained, tuned))
    assert {key for key in before if before[key] != after[key]} == {"trained_on", "held_out"}
    kit = write_clips(tmp_path / "kit", plain_clips("abc", 251))
    assert "as KIT-ML, the weights as HumanML3D" in failure_of(job(kit, weights=weights))
    assert "evaluator reads HumanML3D" in failure_of(job(kit, {"evaluator": "e"}, **judged))
    faster = job(tmp_path / "other", {"evaluator": "e", "fps": 30}, **judged)
    assert "at 20 fps, not HumanML3D at 30" in failure_of(faster)


def ready(descriptor, dataset, folder, config):
    task, kind = make_task(descriptor, dataset, folder, config), trainer_class(descriptor)
    with Context(task, lambda _: None, lambda *_: False) as context:
        prepared = kind.prepare(context.config, context)
    trainer = kind(context.config, prepared.facts)
    trainer.data = prepared.data
    return trainer


@pytest.mark.parametrize("descriptor", [TEXT_TO_MOTION, MOTION_EVALUATOR], ids=lambda d: d.name)
def test_a_step_never_looks_at_values_and_so_suits_a_cuda_graph(descriptor, motions, tmp_path):
    trainer = ready(descriptor, motions, tmp_path, {"steps": 16}).to("meta")
    for keys in trainer.plan(0, np.random.default_rng(0))[[0, -1]]:
        batch = moved(trainer.load(keys, Draws(0, 1, slice(0, len(keys)))), torch.device("meta"))
        assert trainer.step(batch, lambda _, loss: loss.backward())["loss"].is_meta


def test_parts_of_a_batch_weigh_every_frame_alike_and_drop_their_share_of_captions(
    motions, tmp_path
):
    trainer = ready(TEXT_TO_MOTION, motions, tmp_path, {"batch_size": 120, "caption_dropout": 0.3})
    (keys,) = trainer.plan(0, np.random.default_rng(0))
    whole, *parts = (trainer.load(keys[at], Draws(0, 1, at)) for at in cut(120, 1) + cut(120, 3))
    assert [round(3 * part["frames"].item()) for part in parts] == [whole["lengths"].sum()] * 3
    assert (whole["real_tokens"].sum(1) == 1).float().mean() == pytest.approx(0.3, abs=0.1)


def test_requests_that_cannot_work_are_refused_at_submission(tmp_path):
    config = TEXT_TO_MOTION.config.model_validate(TEXT_TO_MOTION.presets["tiny"])
    with pytest.raises(DataError, match="say what to generate"):
        TEXT_TO_MOTION.check_dataset("predict", config, None)
    with pytest.raises(DataError, match="no folder new_joint_vecs"):
        TEXT_TO_MOTION.check_dataset("train", config, tmp_path)
    with pytest.raises(DataError, match="predicts nothing"):
        MOTION_EVALUATOR.check_dataset("predict", config, tmp_path)
