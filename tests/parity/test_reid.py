"""Re-identification against values from open-reid; see tests/reference/reid/README.md."""

import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from trainers.reid import distances, losses
from trainers.reid.config import ReidConfig
from trainers.reid.distances import Kissme, SquaredEuclidean, chunks, kissme_matrix, positive_root
from trainers.reid.metrics import Judge, Labels, Verdicts
from trainers.reid.reranking import Reranked
from trainers.reid.trainer import Reid

FOLDER = Path(__file__).parents[1] / "reference/reid"
MODELS = json.loads((FOLDER / "models.json").read_text())
TOLERANCES = {torch.float64: 1e-6, torch.float32: 1e-4}
EVERY_ROW = slice(None)


def read_cases(file):
    cases = {}
    for key, tensor in load_file(FOLDER / f"{file}.safetensors").items():
        case, name = key.split(".")
        cases.setdefault(case, {})[name] = tensor if tensor.ndim else tensor.item()
    return {case: SimpleNamespace(**cases[case]) for case in sorted(cases)}


def each_case(file):
    cases = read_cases(file)
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


def assert_within(ours, theirs, atol, rtol=0):
    ours, theirs = (torch.as_tensor(each, dtype=torch.float64) for each in (ours, theirs))
    torch.testing.assert_close(ours, theirs, atol=atol, rtol=rtol)


@pytest.fixture(params=TOLERANCES, ids=["float64", "float32"])
def dtype(request):
    return request.param


@pytest.fixture
def same(dtype):
    return partial(assert_within, atol=TOLERANCES[dtype], rtol=TOLERANCES[dtype])


@pytest.fixture(params=["whole", "chunked"])
def chunking(request, monkeypatch):
    if request.param == "chunked":
        monkeypatch.setattr(distances, "CHUNK_ELEMENTS", 1000)


@pytest.mark.parametrize("network", MODELS)
def test_trunks_have_the_published_shape_and_size(network):
    config, expected = ReidConfig(steps=1, network=network, last_stride=2), MODELS[network]
    assert list(config.image_size) == expected["input_hw"]
    with torch.device("meta"):
        model = Reid(config, {"identities": ["a", "b"]})
        maps = model.trunk(torch.empty(2, 3, *expected["input_hw"]))
        assert model.head(maps.mean((2, 3))).embedding.shape == (2, maps.shape[1])
    assert list(maps.shape[1:]) == expected["feature_map_chw"]
    assert sum(p.numel() for p in model.trunk.parameters()) == expected["trunk_parameters"]


def test_oim_over_consecutive_steps(dtype, same):
    steps = list(read_cases("oim").values())
    table = steps[0].table_before.to(dtype, copy=True)
    for step in steps:
        same(table, step.table_before)
        x = step.x.to(dtype, copy=True).requires_grad_()
        logits = losses.oim_logits(x, table, step.scale)
        loss, _ = losses.classification(logits, step.y)
        loss.backward()
        losses.update_oim_table(table, x, step.y, step.momentum, int(step.y.bincount().max()))
        same(logits, step.logits)
        same(loss, step.loss)
        same(x.grad, step.grad_x)
        same(table, step.table_after)


@each_case("triplet")
def test_triplet(case, dtype, same):
    x = case.x.to(dtype, copy=True).requires_grad_()
    loss, precision = losses.batch_hard_triplet(x, case.y, case.margin)
    loss.backward()
    same(loss, case.loss)
    same(precision, case.precision)
    assert x.grad.isfinite().all()
    if hasattr(case, "grad_x"):
        same(x.grad, case.grad_x)


def judged(case, dtype, **settings):
    kept = case.gallery_ids != -1
    query = Labels(case.query_ids, case.query_cams)
    judge = Judge(query, Labels(case.gallery_ids[kept], case.gallery_cams[kept]), **settings)
    measure = SquaredEuclidean(case.query.to(dtype), case.gallery[kept].to(dtype))
    return Verdicts.joined([judge(part, measure(part)) for part in chunks(*case.dist.shape)])


@each_case("ranking")
def test_ranking(case, dtype, same, chunking):
    same(SquaredEuclidean(case.query.to(dtype), case.gallery.to(dtype))(EVERY_ROW), case.dist)
    verdicts, ranks = judged(case, dtype), len(case.cmc_allshots)
    scores, curves = verdicts.scores(), verdicts.curves()
    assert scores["queries"] == case.valid_queries
    assert scores["skipped_queries"] == len(case.query) - case.valid_queries
    same(scores["mAP"], case.map_step)
    same(scores["mAP_trapezoid"], case.map_trapezoid)
    same(curves["allshots"][:ranks], case.cmc_allshots)
    same(curves["market1501"][:ranks], case.cmc_market1501)
    same([scores[f"rank{rank}"] for rank in (1, 5, 10)], case.cmc_market1501[[0, 4, 9]])
    if hasattr(case, "cmc_cuhk03"):
        same(curves["cuhk03"][:ranks], case.cmc_cuhk03)
    else:
        assert_within(curves["cuhk03"][:ranks], case.cmc_cuhk03_mean, 0.1)


@each_case("ranking")
def test_the_cuhk03_protocol_converges_on_the_mean(case):
    expected = case.cmc_cuhk03 if hasattr(case, "cmc_cuhk03") else case.cmc_cuhk03_mean
    curve = judged(case, torch.float32, draws=1000).curves()["cuhk03"]
    assert_within(curve[: len(expected)], expected, 0.015)


@each_case("kissme")
def test_kissme(case, dtype, same, chunking):
    matrix = kissme_matrix(case.x.to(dtype), case.y, ridge=0)
    root = positive_root(matrix)
    same(matrix, case.m_raw)
    same(root @ root.T, case.m)
    transform = Kissme(case.x.to(dtype), case.y, ridge=0)
    query, gallery = transform(case.query.to(dtype)), transform(case.gallery.to(dtype))
    same(SquaredEuclidean(query, gallery)(EVERY_ROW), case.dist)


@each_case("rerank")
def test_reranking(case, dtype, chunking):
    features = case.query.to(dtype), case.gallery.to(dtype)
    reranked = Reranked(*features, case.k1, case.k2, getattr(case, "lambda"))
    assert_within(torch.cat([reranked(part) for part in chunks(*case.dist.shape)]), case.dist, 1e-5)
