"""The chunked ranking against slow, obvious versions, where the reference values do not reach."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from trainers.reid.config import ReidConfig
from trainers.reid.crops import Crops
from trainers.reid.data import Trial
from trainers.reid.distances import Kissme, SquaredEuclidean, for_cosine, nearest
from trainers.reid.evaluation import Retrieval
from trainers.reid.listing import Entry
from trainers.reid.metrics import CMC_RANKS, Judge, Labels
from trainers.reid.preview import FRAME, GAP, TILE_HEIGHT, draw_matches
from trainers.reid.reranking import Reranked


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def ranks_of_matches(distances, identity, camera, gallery):
    order = sorted(range(len(distances)), key=distances.__getitem__)
    kept = [gallery[at] for at in order if gallery[at] != (identity, camera)]
    return [rank for rank, (found, _) in enumerate(kept, 1) if found == identity]


images = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2)), min_size=1, max_size=20)


@settings(max_examples=150, deadline=None)
@given(images, images, st.integers(0, 2**32 - 1))
def test_scores_equal_those_of_a_stable_sort_with_many_ties(query, gallery, seed):
    distances = np.random.default_rng(seed).integers(4, size=(len(query), len(gallery))) / 3
    judge = Judge(*(Labels(*torch.tensor(each).T.contiguous()) for each in (query, gallery)))
    verdicts = judge(slice(None), torch.from_numpy(distances))
    for at, labels in enumerate(query):
        ranks = ranks_of_matches(distances[at], *labels, gallery)
        assert verdicts.first_match[at] == (ranks[0] if ranks else 0)
        if ranks:
            found, cutoffs = np.arange(1, len(ranks) + 1), np.arange(1, CMC_RANKS + 1)[:, None]
            assert verdicts.ap[at] == pytest.approx(np.mean(found / ranks))
            assert verdicts.ap_trapezoid[at] <= verdicts.ap[at] + 1e-12
            assert np.allclose(verdicts.cmc["allshots"][at], (ranks - found < cutoffs).mean(1))
            assert verdicts.cmc["market1501"][at, -1] == verdicts.cmc["cuhk03"][at, 4] == 1


def test_ties_go_by_the_gallerys_order():
    assert nearest(torch.tensor([[2.0, 1, 0.5, 1, 1]]), 9).tolist() == [[2, 1, 3, 4, 0]]


def test_the_cosine_distance_is_one_minus_the_cosine_even_under_autocast():
    query, gallery = torch.randn(3, 8), 5 * torch.randn(4, 8)
    with torch.autocast("cpu", torch.bfloat16):
        distances = SquaredEuclidean(for_cosine(query), for_cosine(gallery))(slice(None))
    expected = 1 - functional.cosine_similarity(query[:, None], gallery, dim=2)
    torch.testing.assert_close(distances, expected)


@pytest.mark.parametrize("scale", [1, 0], ids=["more features than images", "collapsed"])
def test_kissme_survives_singular_features(scale):
    features, labels = scale * torch.randn(12, 40), torch.arange(12) // 3
    moved = Kissme(features, labels)(features)
    distances = SquaredEuclidean(moved, moved)(slice(None))
    assert distances.isfinite().all()
    if scale:
        assert (labels[nearest(distances, 3)] == labels[:, None]).all()


def slow_reranking(features, k1, k2, share):
    plain = torch.cdist(features, features).square().numpy()
    plain /= plain.max(1, keepdims=True)
    order = plain.argsort(1)

    def reciprocal(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    weights = np.zeros_like(plain)
    for i in range(len(plain)):
        ours = reciprocal(i, k1)
        theirs = [reciprocal(j, round(k1 / 2)) for j in ours]
        members = list(ours.union(*(t for t in theirs if 3 * len(t & ours) > 2 * len(t))))
        weights[i, members] = np.exp(-plain[i, members])
    weights = (weights / weights.sum(1, keepdims=True))[order[:, :k2]].mean(1)
    shared = np.minimum(weights[:, None], weights).sum(2)
    return (1 - share) * (1 - shared / (2 - shared)) + share * plain


@pytest.mark.parametrize(("k1", "k2"), [(20, 6), (7, 3), (1, 9)])
def test_reranking_a_set_against_itself_counts_each_image_once(k1, k2):
    features = torch.randn(60, 4, dtype=torch.float64)
    reranked = Reranked(features, features, k1, k2, 0.3)(slice(0, 60))
    np.testing.assert_allclose(reranked, slow_reranking(features, k1, k2, 0.3), atol=1e-9)


def test_reranking_survives_identical_images():
    features = torch.ones(30, 4)
    assert Reranked(features[:5], features, 20, 6, 0.3)(slice(0, 5)).isfinite().all()


def test_the_preview_shows_the_nearest_that_count_marked_right_or_wrong():
    entries = [Entry(str(at), *labels) for at, labels in enumerate(["a1", "a1", "a2", "b1", "a3"])]
    greys = np.arange(5, dtype=np.uint8)[:, None, None, None] * np.ones((128, 64, 3), np.uint8)
    trial = Trial.among(Crops(entries, np.arange(5), greys))
    sheet = draw_matches(trial, lambda _: torch.tensor([[0.0, 1, 3, 2, 4]]), np.array([0]))
    across, y = 64 + 2 * FRAME + GAP, TILE_HEIGHT // 2
    lefts = [3 * GAP + across * place for place in (1, 2, 3, 4)]
    assert [sheet.getpixel((x + 30, y))[0] for x in lefts] == [3, 2, 4, 255]
    frames = [sheet.getpixel((x, y)) for x in lefts[:3]]
    assert [green > red for red, green, _ in frames] == [False, True, True]


def test_a_batch_size_for_many_devices_is_not_embedded_at_once_on_one():
    config = ReidConfig(steps=1, batch_size=2048)
    assert Retrieval(None, config, None).batches(300) == [slice(0, 256), slice(256, 512)]
