"""Choosing the next trial's values. Optuna keeps nothing: each study is built from our rows."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

from app.schemas.sweeps import MAX_TRIALS
from app.services.sweeps.space import grid_of, size_of
from app.tables import Json, Sweep, Trial

#: Random draws in a row that the config may refuse.
DRAWS = 200


def candidates(sweep: Sweep) -> Iterator[Json]:
    """Values that no trial has had: the sampler's choice, then others in case it is refused."""
    if sweep.sampler == "grid":
        yield from islice(grid_of(sweep.space), len(sweep.trials), None)
        return
    tried = {repr(trial.params) for trial in sweep.trials}
    for params in _draws(sweep):
        if repr(params) not in tried:
            tried.add(repr(params))
            yield params


def _draws(sweep: Sweep) -> Iterator[Json]:
    # Its import takes longer than the server's start.
    import optuna
    from optuna.trial import TrialState, create_trial

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    chance = random.Random(f"{sweep.seed} {len(sweep.trials)}")
    # Choices go by their position, since they may be lists or objects.
    choices = {key: each["choices"] for key, each in sweep.space.items() if "choices" in each}
    distributions = {key: _distribution(each) for key, each in sweep.space.items()}

    def ask(study: optuna.Study) -> Json:
        drawn = study.ask(distributions).params
        return {k: choices[k][drawn[k]] if k in choices else drawn[k] for k in sweep.space}

    if sweep.sampler == "tpe":
        sampler = optuna.samplers.TPESampler(seed=chance.getrandbits(32))
        study = optuna.create_study(sampler=sampler, direction="maximize")
        merits = [_merit(sweep, trial) for trial in sweep.trials]
        places = {merit: at for at, merit in enumerate(sorted(filter(None, merits)))}
        study.add_trials(
            create_trial(
                state=TrialState.COMPLETE if merit else TrialState.RUNNING,
                value=places[merit] if merit else None,
                params={k: choices[k].index(v) if k in choices else v for k, v in params.items()},
                distributions=distributions,
            )
            for params, merit in zip((t.params for t in sweep.trials), merits, strict=True)
        )
        yield ask(study)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(chance.getrandbits(32)))
    yield from (ask(study) for _ in range(DRAWS))
    if size_of(sweep.space) <= 10 * MAX_TRIALS:  # Chance may miss the last few.
        yield from grid_of(sweep.space)


def _distribution(dimension: Json) -> Any:
    from optuna import distributions

    if "choices" in dimension:
        return distributions.CategoricalDistribution(range(len(dimension["choices"])))
    whole = dimension.get("integer")
    kind = distributions.IntDistribution if whole else distributions.FloatDistribution
    return kind(dimension["low"], dimension["high"], log=dimension.get("log", False))


def _merit(sweep: Sweep, trial: Trial) -> tuple[float, ...] | None:
    """TPE uses only the order: failed, then by rung and mark, then finished. None if unknown."""
    if trial.outcome == "succeeded" and trial.value is not None:
        return 1, sweep.sign * trial.value
    if trial.outcome in ("failed", "succeeded"):
        return (-1,)
    return (0, len(trial.marks), *trial.marks[-1]) if trial.marks else None
