import pytest
from pydantic import ValidationError

from app.errors import Conflict, Forbidden, Invalid
from app.services.access import SERVERS_OWN, Caller
from app.services.sweeps.resolution import resolve_sweep
from app.tables import Token

GRID = {"sampler": "grid"}
REFUSALS = [
    ({"optimizer.l_r": {"choices": [1]}}, "space.optimizer.l_r: unknown key; did you mean 'lr'"),
    ({"seed": {"choices": [1]}, "optimiser.lr": {"choices": [1]}}, "^space.optimiser.lr: unknown"),
    ({"config.seed": {"choices": [1]}}, "inside the config"),
    ({"dropout": {"low": 0, "high": 1}}, "space.dropout: with dropout 1: .* less than 1"),
    ({"optimizer.lr": {"low": 0, "high": 1}}, "with optimizer.lr 0: .* greater than 0"),
    ({"batch_size": {"low": 1.5, "high": 4}}, "space.batch_size: .* integer"),
    ({"network": {"choices": ["crnn", "crn"]}}, 'space.network: with network "crn"'),
    ({"image_height": {"choices": [32, 48]}}, "space.image_height: .* needs image_height 32"),
    ({"optimizer": {"choices": [{}]}, "optimizer.lr": {"choices": [1]}}, "part of optimizer"),
    ({"steps": {"choices": [5]}, "epochs": {"choices": [5]}}, "either steps or epochs"),
    ({"seed": [1, 2]}, 'give {"choices"'),
    ({"seed": {"choices": [1, 1]}}, "twice"),
    ({"seed": {"low": 2, "high": 1}}, "below high"),
    ({"dropout": {"low": 0, "high": 0.5, "log": True}}, "above 0"),
    ({"seed": {"choices": list(range(101))}}, "at most 100"),
    ({"charset": {"choices": ["a" * 20_000]}}, "bytes of JSON"),
]
OTHER_REFUSALS = [
    ({"metric": "accuracy"}, "did you mean 'validation/accuracy'"),
    ({"metric": "val/loss"}, "did you mean 'validation/loss'"),
    ({"metric": "validation/acuracy"}, "did you mean 'validation/accuracy'"),
    ({"metric": "test/accuracy"}, "give validation/accuracy"),
    ({"metric": "validation/cer"}, "goal: say whether"),
    ({"job": {"preset": "tinny"}}, "job.preset: .* did you mean 'tiny'"),
    ({"job": {"config": {"stepz": 1}}}, "job.config.stepz"),
    ({"job": {"kind": "predict"}}, "job.kind"),
    ({"trials": 1001}, "less than or equal to 1000"),
    (GRID, "a grid takes choices"),
    (GRID | {"space": {"seed": {"low": 0, "high": 10**9}}}, "1,000,000,001 trials"),
    (GRID | {"space": {"seed": {"low": 0, "high": 3}}, "trials": 2}, "this grid has 4"),
]


def resolved(lab, caller=SERVERS_OWN, **fields):
    return resolve_sweep(lab.backend, lab.request(**fields), caller)[0]


def test_what_cannot_work_is_refused_with_its_place(lab):
    for fields, message in [({"space": space}, m) for space, m in REFUSALS] + OTHER_REFUSALS:
        with pytest.raises((Invalid, ValidationError), match=message):
            resolved(lab, **fields)


def test_a_range_is_of_whole_numbers_only_where_the_key_takes_no_others(lab):
    ends = {"low": 1, "high": 2.0}
    lab.submit(space={"jitter": ends, "epochs": ends}, sampler="TPE")
    lab.look()
    (trial,) = lab.view().trials
    config = lab.job(trial.job).config
    assert 1 < config["jitter"] < 2 and config["epochs"] in (1, 2) and config["steps"] is None


def test_trials_validate_often_enough_to_be_pruned_unless_the_user_has_chosen(lab):
    def interval(job, **fields):
        return resolved(lab, job=job, **fields).job["config"].get("evaluate_every")

    assert interval({}) == "10%"
    assert interval({"config": {"evaluate_every": 20}}) == 20
    assert interval({"preset": "default"}) is interval({}, prune=False) is None


def test_a_grid_may_rank_on_test_data_but_says_so(lab):
    lab.submit(space={"seed": {"choices": [0, 1]}}, metric="test/accuracy", **GRID)
    assert "test data" in lab.view().warning


def test_a_sweep_asks_no_more_than_its_token_may(lab):
    member = Caller("vision", "member", Token(max_priority=0, max_devices=1))
    with pytest.raises(Forbidden, match="only an admin"):
        resolved(lab, member)
    with pytest.raises(Forbidden, match="highest priority"):
        resolved(lab, member, job={"priority": 1})


def test_a_key_makes_one_sweep(lab):
    assert lab.submit(key="k", seed=None) == lab.submit(key="k", seed=None) != lab.submit()
    with pytest.raises(Conflict, match="another request"):
        lab.submit(key="k", trials=3)
