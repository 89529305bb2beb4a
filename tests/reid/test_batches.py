"""What a training batch holds, and what augmentation does to it."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from trainers.reid.augmentation import MEAN, STD, Inputs, erase, shift, zoom
from trainers.reid.config import ReidConfig
from trainers.reid.sampling import IdentitySampler, with_repeats

P, K = 4, 4
SIZES = np.array([1, 2, 3, 4, 5, 8, 9, 11, 12, 13, 16, 30, 6, 7])
LABELS = np.random.default_rng(0).permutation(np.repeat(np.arange(len(SIZES)), SIZES))
SAMPLER = IdentitySampler(LABELS, P, K)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def epochs(plan):
    return np.stack([plan(np.random.default_rng(seed)) for seed in range(100)])


@pytest.mark.parametrize("plan", [SAMPLER.each_identity, SAMPLER.each_image])
def test_batches_hold_p_identities_with_k_images_and_repeat_one_only_from_need(plan):
    batches = epochs(plan)
    assert set(batches.flat) == set(range(len(LABELS)))
    for groups in batches.reshape(-1, P, K):
        assert len(set(LABELS[groups[:, 0]])) == P
        for group in groups:
            (identity,) = set(LABELS[group])
            assert len(set(group)) == K or SIZES[identity] < K


def test_an_epoch_of_identities_has_each_once():
    for batches in epochs(SAMPLER.each_identity):
        assert len(set(LABELS[batches].flat)) == batches.size // K == len(SIZES) // P * P


def test_an_epoch_of_images_has_each_once_where_the_groups_come_out_even():
    sampler = IdentitySampler(np.repeat(np.arange(P), 3 * K), P, K)
    for batches in epochs(sampler.each_image):
        assert sorted(batches.flat) == list(range(P * 3 * K))


def test_repeats_are_bounded_by_a_power_of_two():
    labels = np.array([0, 0, 0, 0, 0, 1, 2, 3, 4])
    batches = np.array([[0, 5, 6, 7, 8], [0, 1, 6, 7, 8], [0, 1, 2, 7, 8], [0, 1, 2, 3, 4]])
    keys = with_repeats(batches, labels)
    assert (keys[..., 0] == batches).all()
    assert (keys[..., 1].T == [1, 2, 4, 8]).all()


def coordinates(batch, height, width):
    """Images whose first channel is each pixel's row, and whose second is its column."""
    grid = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    return torch.stack(grid).float().expand(batch, -1, -1, -1)


def test_a_shift_is_a_crop_of_the_padded_image_or_its_mirror_image():
    image = torch.rand(3, 8, 6)
    padded = functional.pad(image, [2] * 4)
    crops = torch.stack([padded[:, y : y + 8, x : x + 6] for y in range(5) for x in range(5)])
    shifted = shift(image.expand(1000, -1, -1, -1), 2)
    errors = (shifted[:, None] - torch.cat([crops, crops.flip(3)])).abs().amax((2, 3, 4))
    assert errors.amin(1).max() < 1e-5
    assert errors.argmin(1).bincount(minlength=50).min() >= 5


def test_a_zoom_shows_a_box_of_the_published_area_and_shape():
    zoomed = zoom(coordinates(1000, 128, 64))
    rows = ((zoomed[:, 0, 96, 0] - zoomed[:, 0, 32, 0]) * 2).round()
    columns = ((zoomed[:, 1, 0, 48] - zoomed[:, 1, 0, 16]) * 2).round()
    shares, ratios = rows * columns.abs() / (128 * 64), rows / columns.abs()
    assert (shares.min(), shares.max()) == pytest.approx((0.64, 1), abs=0.015)
    assert (ratios.min(), ratios.max()) == pytest.approx((2, 3), abs=0.06)
    assert (columns < 0).float().mean() == pytest.approx(0.5, abs=0.05)
    assert zoomed.mean((0, 2, 3)).tolist() == pytest.approx([63.5, 31.5], abs=0.5)


def test_erasing_fills_one_rectangle_in_a_share_of_the_images():
    erased = erase(torch.zeros(1000, 1, 128, 64), 0.3, torch.ones(1, 1, 1))[:, 0]
    erased = erased[erased.any((1, 2))]
    rows, columns = erased.any(2).sum(1), erased.any(1).sum(1)
    shares = erased.mean((1, 2))
    assert len(erased) == pytest.approx(300, abs=45)
    assert erased.sum((1, 2)).equal((rows * columns).float())
    assert (shares.min(), shares.max()) == pytest.approx((0.02, 0.4), abs=0.012)
    assert 0.27 < (rows / columns).min() < 0.6 < 3 < (rows / columns).max() < 3.6


def test_outside_training_images_are_only_normalised():
    pixels = torch.randint(256, (4, 32, 16, 3), dtype=torch.uint8)
    inputs = Inputs(ReidConfig(steps=1))
    expected = ((pixels / 255 - torch.tensor(MEAN)) / torch.tensor(STD)).permute(0, 3, 1, 2)
    assert not inputs(pixels).allclose(expected)
    torch.testing.assert_close(inputs.eval()(pixels), expected)
