import csv
import io
import json
import math
import statistics

import pytest
from sqlalchemy import select

from app.schemas.access import WebhookRequest
from app.schemas.jobs import Failure
from app.services.sweeps.views import as_csv
from app.services.webhooks import create_webhook
from app.tables import Delivery
from tests.sweeps.lab import hill, statuses


def test_the_same_trials_go_on_however_many_run_at_once_and_however_seldom_we_look(lab):
    fates = []
    for parallel, works_a_look in (1, 1), (12, 1), (5, 2):
        lab.submit(sampler="random", parallel=parallel)
        sweep = lab.run(works_a_look=works_a_look)
        fates.append([(trial.params, trial.status) for trial in sweep.trials])
        assert sum(trial.step for trial in sweep.trials) < 12 * 40 / 2
        assert lab.most_at_once == parallel
        lab.most_at_once = 0
    assert fates[0] == fates[1] == fates[2]
    assert sorted(statuses(sweep)) == ["pruned"] * 10 + ["succeeded"] * 2
    best = min(sweep.trials, key=lambda trial: abs(math.log(trial.params["optimizer.lr"] / 0.003)))
    assert (sweep.status, sweep.best, sweep.best_value) == ("succeeded", best.job, best.value)


def test_each_heat_of_a_long_sweep_has_its_own_finalists(lab):
    lab.submit(sampler="random", trials=25, parallel=12)
    ended = statuses(lab.run())
    assert [heat.count("succeeded") for heat in (ended[:13], ended[13:])] == [3, 2]


def test_tpe_closes_in_on_the_best_value(lab):
    lab.submit({"config": {"evaluate_every": "100%"}}, trials=25, prune=False)
    values = [trial.value for trial in lab.run().trials]
    assert statistics.median(values[15:]) > 2 * statistics.median(values[:10])


def test_the_loss_decides_while_the_score_is_zero_for_all(lab):
    lab.curve = lambda config, share: {"accuracy": 0, "loss": -hill(config, share)["accuracy"]}
    lab.submit(space={"optimizer.lr": {"choices": [0.1, 0.003, 1e-5]}}, parallel=3)
    kept = [trial.params for trial in lab.run().trials if trial.status == "succeeded"]
    assert kept == [{"optimizer.lr": 0.003}]


def test_runs_of_several_lengths_are_ranked_by_their_best_checkpoints(lab):
    def curve(config, share):
        return {"accuracy": {20: 0.5, 50: 0.9 if share == 0.3 else 0.2, 90: 0.1}[config["steps"]]}

    lab.curve = curve
    lab.submit(space={"steps": {"choices": [20, 50, 90]}}, parallel=3)
    sweep = lab.run()
    assert sorted((t.total_steps, t.step) for t in sweep.trials) == [(20, 6), (50, 50), (90, 9)]
    assert sweep.best_value == 0.9


def test_a_pruned_trial_is_not_told_of_as_cancelled_or_paused(lab):
    with lab.database.write() as session:
        every, _choosy = (
            create_webhook(session, WebhookRequest(url="http://127.0.0.1/", statuses=wanted)).id
            for wanted in ([], ["cancelled", "paused"])
        )
    lab.submit(trials=2)
    (pruned,) = (lab.job(trial.job) for trial in lab.run().trials if trial.status == "pruned")
    assert (pruned.status, pruned.standing, pruned.sweep) == ("cancelled", "pruned", lab.id)
    with lab.database.read() as session:
        sent = {
            (d.webhook_id, json.loads(d.body)["type"]) for d in session.scalars(select(Delivery))
        }
    kinds = "queued", "running", "waiting", "pruned", "succeeded"
    assert sent == {(every, f"job.{kind}") for kind in kinds}


def test_a_grid_runs_all_to_the_end_and_gives_mean_and_spread(lab):
    def curve(config, share):
        if config["seed"] == 2 and config["charset"] == 36:
            return Failure(code="diverged", message="not finite")
        return {"accuracy": (0.2 if config["charset"] == 36 else 0.5) + config["seed"] / 10}

    lab.curve = curve
    space = {"charset": {"choices": [36, '=1+2,"ab']}, "seed": {"low": 0, "high": 2}}
    lab.submit(space=space, sampler="grid", parallel=6)
    sweep = lab.run()
    assert sorted(statuses(sweep)) == ["failed"] + ["succeeded"] * 5
    head, *rows = csv.reader(io.StringIO(as_csv(sweep)))
    assert head == ["charset", *(f"validation/accuracy {x}" for x in ("mean", "std", "count"))]
    assert [row[0] for row in rows] == ["'=1+2,\"ab", "36"]
    figures = [float(cell) for row in rows for cell in row[1:]]
    assert figures == pytest.approx([0.6, 0.1, 3, 0.25, 0.1 / 2**0.5, 2])


def test_a_combination_that_the_config_refuses_costs_no_trial_and_none_comes_twice(lab):
    space = {"network": {"choices": ["crnn", "sar"]}, "image_height": {"choices": [32, 48]}}
    lab.submit(space=space, prune=False, parallel=4)
    sweep = lab.run()
    ran = sorted(tuple(trial.params.values()) for trial in sweep.trials)
    assert ran == [("crnn", 32), ("sar", 32), ("sar", 48)] and sweep.status == "succeeded"
    lab.submit(space=space, sampler="grid", parallel=4)
    (refused,) = (trial for trial in lab.run().trials if trial.error)
    assert refused.job is None and "crnn needs image_height 32" in refused.error.message


def test_diverging_trials_leave_the_others_to_win(lab):
    diverged = Failure(code="diverged", message="not finite")
    lab.curve = lambda c, share: diverged if c["optimizer"]["lr"] > 1e-3 else hill(c, share)
    lab.submit(parallel=2)
    sweep = lab.run()
    assert sweep.status == "succeeded" and statuses(sweep).count("failed") > 3
    assert lab.job(sweep.best).status == "succeeded"


def test_a_score_that_is_not_finite_loses(lab):
    def curve(config, share):
        return {"accuracy": 0, "loss": math.nan if config["seed"] else 5}

    lab.curve = curve
    lab.submit(space={"seed": {"choices": [1, 0]}}, metric="validation/loss")
    fates = {trial.params["seed"]: trial.status for trial in lab.run().trials}
    assert fates == {0: "succeeded", 1: "pruned"}


@pytest.mark.parametrize(("code", "trials"), [("bad_data", 3), ("diverged", 12)])
def test_a_sweep_whose_trials_all_fail_ends_soon_with_the_cause(lab, code, trials):
    lab.curve = lambda *_: Failure(code=code, message="the cause")
    lab.submit(trials=500, sampler="random")
    sweep = lab.run()
    assert (sweep.status, sweep.error.code, len(sweep.trials)) == ("failed", code, trials)
    assert "the cause" in sweep.error.message


def test_a_grid_outlasts_a_first_value_that_always_fails(lab):
    broken = Failure(code="trainer_error", message="no")
    lab.curve = lambda config, share: broken if config["network"] == "fan" else {"accuracy": 1}
    space = {"network": {"choices": ["fan", "crnn"]}, "dropout": {"choices": [0, 0.1, 0.2]}}
    lab.submit(space=space, sampler="grid")
    assert statuses(lab.run()) == ["failed"] * 3 + ["succeeded"] * 3


@pytest.mark.parametrize(
    ("scores", "hint"),
    [({"accuracy": 1, "cer": 0}, "did you mean 'validation/cer'"), ({}, "no validation data")],
)
def test_a_metric_that_never_comes_ends_the_sweep_in_its_first_trial(lab, scores, hint):
    lab.curve = lambda *_: scores
    lab.submit(metric="validation/wer", goal="min")
    sweep = lab.run()
    assert sweep.error.code == "unknown_metric" and hint in sweep.error.message
    assert [trial.step for trial in sweep.trials] == [8]
