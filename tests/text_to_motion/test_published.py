import os
import pickle
import shutil

import numpy as np
import pytest
import torch

from tests.support.tasks import result_of, weights_file, weights_of
from tests.text_to_motion import published
from tests.text_to_motion.conftest import failure_of, notices_of, outputs_of
from tests.text_to_motion.datasets import plain_clips, write_clips
from tests.text_to_motion.reference import read
from trainers.errors import DataError, JobError
from trainers.references import ITSELF
from trainers.text_to_motion.descriptor import MOTION_EVALUATOR, TEXT_TO_MOTION
from trainers.text_to_motion.evaluator.config import MotionEvaluatorConfig
from trainers.text_to_motion.evaluator.importing import import_evaluator, read_glove
from trainers.text_to_motion.evaluator.published import find_glove
from trainers.text_to_motion.evaluator.trainer import MotionEvaluator


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upload")
    return folder, published.write_run(folder / "t2m/t2m_motiondiffuse")


@pytest.fixture(scope="module")
def evaluator(tmp_path_factory):
    return published.write_evaluator(tmp_path_factory.mktemp("evaluator"))


def linked(folder, into):
    """A copy whose files may be removed or replaced."""
    return shutil.copytree(folder, into / "copy", copy_function=os.link)


def test_each_trainer_recognises_its_own_files(run, evaluator):
    wanted = {"layers": 1, "width": 16, "diffusion_steps": 25, "attention": "full"}
    wanted |= {"prediction": "noise", "sampler": "ddpm", "text_encoder": ITSELF}
    assert TEXT_TO_MOTION.recognise(run[0]).items() >= wanted.items()
    assert MOTION_EVALUATOR.recognise(evaluator)["width"] == 512
    assert TEXT_TO_MOTION.recognise(evaluator) is MOTION_EVALUATOR.recognise(run[0]) is None


def test_a_run_without_what_it_needs_is_refused_by_name(run, tmp_path):
    folder = linked(run[0] / "t2m/t2m_motiondiffuse", tmp_path)
    with pytest.raises(DataError, match="without meta/mean"):
        TEXT_TO_MOTION.recognise(folder / "model/latest.tar")
    (folder / "opt.txt").unlink()
    with pytest.raises(DataError, match="without opt"):
        TEXT_TO_MOTION.recognise(folder)
    published.write_options(folder, latent_dim="wide")
    with pytest.raises(DataError, match="latent_dim is 'wide'"):
        TEXT_TO_MOTION.recognise(folder)
    (folder / "opt.txt").write_text("dataset_name: t2m")
    defaults = {"layers": 8, "width": 512, "diffusion_steps": 1000, "attention": "linear"}
    assert TEXT_TO_MOTION.recognise(folder).items() >= defaults.items()


def test_an_imported_run_predicts_scores_and_trains_on(job, run, judged, tmp_path):
    folder, tensors = run
    config = TEXT_TO_MOTION.recognise(folder) | {"text_encoder": str(folder), "batch_size": 2}
    predicted = job(None, config, kind="predict", weights=folder)
    assert np.load(outputs_of(predicted)["000/features.npy"]).shape == (2, 263)

    dataset = write_clips(tmp_path / "set", plain_clips("abcd"), train="ab", test="cd")
    config |= {"validation_share": 0, "evaluator": "e", "multimodality_captions": 0}
    scores = result_of(job(dataset, config, kind="evaluate", weights=folder, **judged))
    assert scores["test/loss"] == pytest.approx(1, abs=0.02)  # It answers 0 for the noise.
    assert scores["test/fid"] > 0

    tuned = job(dataset, config | {"evaluator": None, "optimizer": {"lr": 1e-30}}, weights=folder)
    weights = weights_of(tuned)
    torch.testing.assert_close(weights.tensors, {f"denoiser.{k}": v for k, v in tensors.items()})
    np.testing.assert_allclose(weights.about["facts"]["std"], published.STD, rtol=1e-6)
    assert "16 channels cannot carry the noise" in notices_of(tuned)


def test_the_imported_evaluator_embeds_as_the_reference_does(evaluator):
    config = MotionEvaluatorConfig(steps=1, **MOTION_EVALUATOR.recognise(evaluator))
    weights, (values, _) = import_evaluator(config, evaluator), read("evaluator")
    trainer = MotionEvaluator(config, weights.about["facts"]).eval()
    trainer.restore(weights.tensors)
    # Its own statistics are to undo these.
    motion = (
        values["in.motion"][0, : values["in.length"][0]].numpy() * published.STD + published.MEAN
    )
    with torch.no_grad():
        ours = trainer.embedder.motions([motion])
    np.testing.assert_allclose(ours[0], values["motion_embedding"][0].numpy(), atol=1e-3)


def test_a_result_names_the_imported_evaluator(job, evaluator, tmp_path):
    dataset = write_clips(tmp_path / "set", plain_clips("abcd"), train="ab", test="cd")
    config = {"evaluator": "guo", "replications": 1, "multimodality_captions": 0}
    scores = result_of(job(dataset, config, references={"evaluator": evaluator}))
    assert scores["test/evaluator"].startswith("guo (sha256 ")
    assert not [name for name in scores if name.endswith("ci95") or name == "test/multimodality"]


def test_an_evaluator_with_the_datasets_statistics_is_refused(job, motions, evaluator, tmp_path):
    folder = linked(evaluator, tmp_path)
    shutil.rmtree(folder / "t2m/Comp_v6_KLD01")
    published.write_statistics(folder / "HumanML3D", std=np.full(263, 0.35))
    refused = job(motions, {"evaluator": "guo"}, references={"evaluator": folder})
    assert "cannot be the evaluator's own" in failure_of(refused)
    shutil.rmtree(folder / "glove")
    with pytest.raises(DataError, match="without its word vectors"):
        MOTION_EVALUATOR.recognise(folder)


@pytest.mark.parametrize("protocol", range(6))
def test_word_vectors_are_read_from_any_plain_pickle(tmp_path, protocol):
    words, vectors = read_glove(find_glove(published.write_glove(tmp_path, protocol)))
    assert sorted(words) == sorted(published.WORDS)
    expected = published.VECTORS[list(map(published.WORDS.index, words))]
    np.testing.assert_allclose(vectors.numpy(), expected, rtol=1e-6)


@pytest.mark.parametrize("content", [pickle.dumps({"unk": print}), pickle.dumps(["unk", 0]), b"?"])
def test_a_pickle_that_is_more_than_words_is_refused(tmp_path, content):
    (published.write_glove(tmp_path) / "our_vab_idx.pkl").write_bytes(content)
    with pytest.raises(JobError, match="more than a plain dictionary"):
        read_glove(find_glove(tmp_path))


def test_given_word_vectors_stay_as_they_are_and_travel_with_the_weights(
    evaluator_job, motions, tmp_path
):
    config = {"glove": str(published.write_glove(tmp_path / "glove"))}
    trained = evaluator_job(motions, config)
    weights = weights_of(trained)
    row = weights.about["facts"]["words"].index("walk")
    walk = weights.tensors["network.text_encoder.word_vectors.weight"][row]
    assert walk.equal(torch.tensor(published.VECTORS[published.WORDS.index("walk")]).float())
    shutil.rmtree(tmp_path / "glove")
    assert result_of(evaluator_job(motions, config, kind="evaluate", weights=weights_file(trained)))
