import numpy as np
import pytest
import torch

from tests.text_to_motion.datasets import noise
from tests.text_to_motion.reference import weight
from trainers.text_to_motion.config import TextToMotionConfig
from trainers.text_to_motion.diffusion import Diffusion
from trainers.text_to_motion.features import joint_positions
from trainers.text_to_motion.networks import Denoiser, real_frames
from trainers.text_to_motion.presets import PRESETS
from trainers.text_to_motion.rendering import LEFT, RIGHT, SIDE, render
from trainers.text_to_motion.skeletons import HUMANML3D, KIT


def tiny_config(**changes):
    return TextToMotionConfig.model_validate(PRESETS["tiny"] | changes)


@pytest.mark.parametrize("attention", ["linear", "full"])
@torch.no_grad()
def test_padded_frames_and_tokens_change_nothing(attention):
    denoiser = Denoiser(tiny_config(attention=attention), 263, 16).eval()
    denoiser.load_state_dict({k: weight(k, v.shape) for k, v in denoiser.state_dict().items()})
    motion, tokens = torch.randn(1, 20, 263), torch.randn(1, 9, 16)

    def answer(frames, positions):
        real_tokens = real_frames(torch.tensor([4]), positions)
        text = denoiser.read(tokens[:, :positions], torch.tensor([3]), real_tokens)
        real = real_frames(torch.tensor([7]), frames)
        return denoiser(motion[:, :frames], torch.tensor([500]), real, text)[:, :7]

    torch.testing.assert_close(answer(20, 9), answer(7, 4), atol=1e-4, rtol=0)


def test_initial_weights_are_the_published_ones():
    state = Denoiser(tiny_config(text_layers=2, convolution=0), 263, 16).state_dict()
    zero = {name for name, tensor in state.items() if name.endswith("weight") and not tensor.any()}
    block = "temporal_decoder_blocks.0"
    assert zero == {
        "out.weight",
        f"{block}.ffn.linear2.weight",
        *(
            f"{block}.{each}.proj_out.out_layers.2.weight"
            for each in ("sa_block", "ca_block", "ffn")
        ),
    }
    assert state["sequence_embedding"].std() == pytest.approx(1, abs=0.1)
    first, second = (state[f"textTransEncoder.layers.{at}.linear1.weight"] for at in (0, 1))
    assert first.equal(second)
    assert "text_pre_proj.weight" not in state


@pytest.mark.parametrize("predicts_noise", [True, False])
@pytest.mark.parametrize(("steps", "eta"), [(1000, 1), (200, 0), (200, 0.5)])
def test_the_ideal_denoiser_of_a_gaussian_samples_that_gaussian(predicts_noise, steps, eta):
    diffusion, mean, std = Diffusion(1000, predicts_noise), 2, 0.5

    def denoise(noisy, level):
        signal, spread = diffusion.amplitudes[:, level]
        on_it = spread * (noisy - signal * mean) / (signal**2 * std**2 + spread**2)
        return on_it if predicts_noise else (noisy - spread * on_it) / signal

    torch.manual_seed(0)
    samples = diffusion.sample(denoise, torch.randn(4000), steps, eta)
    assert (samples.mean(), samples.std()) == pytest.approx((mean, std), abs=0.04)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads": 3}, "width must be a multiple of heads"),
        ({"convolution": 4}, "odd number"),
        ({"caption_dropout": 0, "guidance": 2}, "guidance needs"),
        ({"prompts": [{"text": " ", "length": 9}]}, "prompts.0.text"),
        ({"prompts": [{"text": "a", "length": 197}]}, "prompts.0.length"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        tiny_config(**changes)


def test_the_film_shows_a_raised_left_hand_on_its_side_in_any_unit(motions):
    assert "left hand" in (motions / "texts/000005.txt").read_text()
    joints = joint_positions(np.load(motions / "new_joint_vecs/000005.npy"))[-1:]
    as_kit = np.zeros((1, KIT.joints, 3))
    for side in "left", "right":
        for ours, theirs in zip(getattr(KIT, side), getattr(HUMANML3D, side), strict=True):
            as_kit[:, ours] = 1000 * joints[:, np.resize(theirs[::-1], len(ours))[::-1]]
    for clip in render(joints, HUMANML3D, 20, "文字 <b>"), render(as_kit, KIT, 12.5, "a" * 999):
        left, right = (np.argwhere((clip.frames[0] == each).all(-1))[0] for each in (LEFT, RIGHT))
        assert left[0] < right[0] - SIDE / 10
        assert left[1] > SIDE / 2 > right[1]


def test_wild_motion_can_be_filmed():
    clip = render(joint_positions(1e12 * noise(3)), HUMANML3D, 20, "")
    assert clip.frames.shape == (3, SIDE, SIDE, 3)
