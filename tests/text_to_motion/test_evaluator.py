import numpy as np
import pytest
import torch

from tests.support.tasks import result_of, weights_file, weights_of
from tests.text_to_motion.conftest import failure_of
from tests.text_to_motion.datasets import noise
from trainers.text_to_motion.captions import Caption
from trainers.text_to_motion.clips import Item
from trainers.text_to_motion.evaluator.embedding import Embedder, draw_examples
from trainers.text_to_motion.evaluator.losses import contrastive_loss, movement_loss
from trainers.text_to_motion.evaluator.networks import Evaluator
from trainers.text_to_motion.evaluator.words import Vocabulary
from trainers.text_to_motion.metrics import matching_scores

WORDS = ["sos", "eos", "unk", "left", "hand", "ball", "walk", "fast", "sing", "and/or"]
FACTS = {"words": WORDS, "tagged": True, "fps": 20, "mean": [1] * 263, "std": [2] * 263}
VOCABULARY = Vocabulary(FACTS)


def test_words_get_their_rows_and_classes():
    tagged = "left/ADJ hand/NOUN ball/NOUN walk/NOUN fast/ADV sing/VERB and/or/CCONJ run/VERB"
    batch = VOCABULARY.batch([Caption("", tagged), Caption("Sing, " * 30)])
    assert batch["word_counts"].tolist() == [10, 22]
    assert batch["words"][0, :10].tolist() == [0, 3, 4, 5, 6, 7, 8, 9, 2, 1]
    assert batch["classes"][0, :10].tolist() == [14, 9, 10, 11, 12, 13, 0, 14, 14, 14]
    assert batch["words"][1].tolist() == [0, *[8] * 20, 1]


def test_captions_that_an_evaluator_cannot_read_are_pointed_out():
    assert VOCABULARY.misfit([Caption("", "walk/VERB")]) is None
    assert "misread these without" in VOCABULARY.misfit([Caption("walk")])
    assert "50% of" in VOCABULARY.misfit([Caption("", "walk/VERB home/ADV")])


def test_a_third_of_the_windows_are_a_movement_shorter():
    items = [Item("a", np.arange(63), [Caption("a"), Caption("b")])] * 900
    captions, windows = draw_examples(items, np.random.default_rng(0).random((900, 3)))
    assert {(len(window), window[0]) for window in windows} == {
        *((60, start) for start in range(4)),
        *((56, start) for start in range(8)),
    }
    assert np.mean([len(window) == 56 for window in windows]) == pytest.approx(1 / 3, abs=0.05)
    assert captions.count(Caption("a")) == pytest.approx(450, abs=50)


@pytest.mark.parametrize("frames", [28, 52, 56, 196])
@torch.no_grad()
def test_short_padding_embeds_as_the_protocols_196_frames_do(frames):
    network = Evaluator(263, 3, 8, 0).eval()
    network.movement_encoder.main[0].bias.normal_()
    padded = torch.zeros(1, 196, 263)
    padded[0, :frames] = torch.from_numpy((noise(frames) - 1) / 2)
    slow = network.motion_encoder(network.movement_encoder(padded), torch.tensor([frames]))
    ours = Embedder(network, FACTS).motions([noise(frames)])
    np.testing.assert_allclose(ours, slow.numpy(), atol=1e-5)


def test_the_matching_loss_is_the_mean_over_every_offset_but_zero():
    texts, motions = 2 * torch.randn(2, 5, 16)
    true = (texts - motions).norm(dim=1).square().mean()
    false = [(10 - (texts - motions.roll(by, 0)).norm(dim=1)).relu().square() for by in range(1, 5)]
    torch.testing.assert_close(contrastive_loss(texts, motions), true + torch.stack(false).mean())
    contrastive_loss(texts.requires_grad_(), texts.detach()).backward()
    assert texts.grad.isfinite().all()


def test_the_movement_loss_has_its_three_terms():
    motion, movements = torch.zeros(1, 8, 5), torch.tensor([[[1.0], [-3.0]]])
    assert movement_loss(motion, movements, motion - 1) == pytest.approx(1 + 0.002 + 0.004)


def test_a_constant_answer_matches_by_chance():
    scores = matching_scores(np.random.default_rng(0).random((64, 4)), np.zeros((64, 4)))
    assert (scores["r_precision_1"], scores["r_precision_3"]) == (1 / 32, 3 / 32)


def test_each_stage_trains_its_own_networks_and_the_second_learns_to_match(trained_evaluator):
    first, second, last = (weights_of(trained_evaluator, step).tensors for step in (30, 60, 150))
    changed = {
        name.split(".")[1] for name in first if not first[name].equal(last[name]) and "." in name
    }
    assert changed == {"motion_encoder", "text_encoder"}
    assert (first["stage"], second["stage"]) == (1, 2)
    losses = [loss for _, loss in trained_evaluator.series("train/loss")["train/loss"]]
    assert losses[2] < losses[0]
    result = result_of(trained_evaluator)
    assert result["best_step"] > 30
    assert result["test/r_precision_3"] > 0.75  # Chance is 3 in 16.


def test_an_evaluator_that_never_matches_is_refused(evaluator_job, job, motions, trained_evaluator):
    assert "takes all 4 steps" in failure_of(evaluator_job(motions, {"movement_for": 4}))
    impatient = {"movement_for": 3, "evaluate_every": 1, "patience": 2}
    assert "could run out in the first stage" in failure_of(evaluator_job(motions, impatient))
    halfway = {"evaluator": weights_file(trained_evaluator, 30)}
    assert "not yet learnt" in failure_of(job(motions, {"evaluator": "e"}, references=halfway))


def test_a_tuned_evaluator_can_score_even_if_its_best_step_is_in_the_first_stage(
    evaluator_job, job, motions, trained_evaluator
):
    config = {
        "movement_for": 3,
        "evaluate_every": 1,
        "keep_checkpoints": 4,
        "optimizer": {"lr": 1e-30},
    }
    tuned = evaluator_job(motions, config, weights=weights_file(trained_evaluator))
    best = {"evaluator": weights_file(tuned, result_of(tuned)["best_step"])}
    assert result_of(tuned)["best_step"] <= 3
    assert "test/fid" in result_of(job(motions, {"evaluator": "e"}, references=best))
