import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from torch.testing import assert_close

from trainers.text_recognition import augmentation
from trainers.text_recognition.augmentation import Distortions
from trainers.text_recognition.preprocessing import Resize, normalise

PIXELS = np.random.default_rng(0).integers(1, 255, (32, 128, 3), np.uint8)
IMAGE = normalise(torch.from_numpy(PIXELS)[None])[0]


def distorted(kind, count=1):
    """In a batch with every other kind, which must not leak into it."""
    torch.manual_seed(0)
    kinds = torch.tensor([kind] * count + list(range(augmentation.NOTHING + 1)))
    return Distortions(1).distort(IMAGE.expand(len(kinds), -1, -1, -1), kinds)[:count]


def test_the_share_decides_how_many_crops_stay_untouched():
    torch.manual_seed(0)
    images = IMAGE[:1].expand(400, -1, -1, -1)
    with torch.autocast("cpu", torch.bfloat16):
        changes = (Distortions(0.5)(images) - images).abs().amax((1, 2, 3))
    assert 170 < (changes < 1e-6).sum() < 230


@pytest.mark.parametrize(("kind", "pick"), [("ERODE", np.min), ("DILATE", np.max)])
def test_erosion_and_dilation(kind, pick):
    windows = np.lib.stride_tricks.sliding_window_view(IMAGE.numpy(), (2, 2), (1, 2))
    result = distorted(getattr(augmentation, kind))[0, :, 1:, 1:]
    assert_close(result, torch.from_numpy(pick(windows, (3, 4))))


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("EMBOSS", [[-2, -1, 0], [-1, 1, 1], [0, 1, 2]]),
        ("SHARPEN", [[-1, -1, -1], [-1, 9, -1], [-1, -1, -1]]),
    ],
)
def test_filters_match_pillows(kind, rows):
    # Pillow takes a kernel's rows from the bottom up.
    filtered = Image.fromarray(PIXELS).filter(ImageFilter.Kernel((3, 3), np.ravel(rows[::-1])))
    expected = normalise(torch.tensor(np.asarray(filtered))[None])
    result = distorted(getattr(augmentation, kind))
    assert_close(result[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1], atol=0.01, rtol=0)


def test_blur_smooths_and_keeps_the_brightness():
    for result in distorted(augmentation.BLUR, 8):
        assert result.std() < IMAGE.std() / 2
        assert result.mean().item() == pytest.approx(IMAGE.mean().item(), abs=0.01)


def test_noise_turns_a_few_whole_pixels_black_or_white():
    results = distorted(augmentation.NOISE, 20)
    black, white = ((results == value).all(1) for value in (-1, 1))
    assert ((results - IMAGE).abs().amax(1) > 1e-5).equal(black | white)
    assert 0.002 < black.float().mean() < 0.005
    assert 0.002 < white.float().mean() < 0.005


def test_the_wave_shifts_each_column_by_whole_pixels_and_brings_in_black():
    result = distorted(augmentation.WAVE)[0]
    shifts = (result[0] < -0.999).sum(0).tolist()
    assert shifts[0] == 0 < shifts[90] == max(shifts) < 5
    for column, shift in enumerate(shifts):
        assert_close(result[:, : 32 - shift, column], IMAGE[:, shift:, column], atol=1e-4, rtol=0)


def test_the_affine_change_loses_no_corner():
    torch.manual_seed(0)
    for rows in slice(0, 2), slice(-2, None):
        for columns in slice(0, 2), slice(-2, None):
            images = -torch.ones(16, 1, 32, 128)
            images[..., rows, columns] = 1
            results = Distortions(1).distort(images, torch.full((16,), augmentation.AFFINE))
            assert not results.equal(images)
            assert ((results + 1).sum((1, 2, 3)) > 0.7 * 8).all()


@pytest.mark.parametrize("channels", [1, 3])
def test_tall_crops_are_turned_left_only_when_asked(channels):
    wide = Image.fromarray(PIXELS)
    tall = wide.transpose(Image.Transpose.ROTATE_270)
    plain, turning = (Resize(channels, 32, 128, "pad", turn) for turn in (False, True))
    assert np.array_equal(turning(tall), plain(wide))
    assert np.array_equal(turning(wide), plain(wide))
    assert not np.array_equal(plain(tall), plain(wide))
