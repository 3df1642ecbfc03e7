"""The sampler: Optuna's choice of the next hyperparameters, which follows from the seed and the earlier trials."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from poicore.errors import PoicoreError
from poicore.models.space import Between, Space, Values, are_numbers
from poicore.store.searches import RANDOM_TRIALS, Trial

_DRAWS = 50
# Optuna's defaults differ between its releases.
_SAMPLER: dict[str, Any] = {
    "n_startup_trials": RANDOM_TRIALS,
    "n_ei_candidates": 24,
    "multivariate": True,
    "group": False,
    "constant_liar": True,
}


def _distribution(values: Values, is_whole: bool) -> BaseDistribution:
    """Optuna's distribution for some values. A list is sampled by position, and numbers are in ascending order."""
    if not isinstance(values, Between):
        positions = range(len(values))
        return IntDistribution(0, positions[-1]) if are_numbers(values) else CategoricalDistribution(positions)
    if is_whole:
        return IntDistribution(int(values.low), int(values.high), values.log)
    return FloatDistribution(values.low, values.high, values.log)


def _setting(values: Values, drawn: Any) -> Any:
    if not isinstance(values, Between):
        return values[drawn]
    if isinstance(drawn, int):
        return drawn
    # Few digits, so that a paper can state the very value.
    rounded = float(f"{drawn:.2g}") if values.log else round(drawn, 2 - round(np.log10(values.high - values.low)))
    return min(max(rounded, values.low), values.high)


def _as_drawn(space: Space, settings: dict[str, Any]) -> dict[str, Any]:
    """Hyperparameters as Optuna would have drawn them. A default that lies outside the space is left out."""
    drawn: dict[str, Any] = {}
    for key, values in space.items():
        if isinstance(values, Between):
            drawn |= {key: settings[key]} if values.low <= (settings[key] or 0) <= values.high else {}
        elif settings[key] in values:
            drawn[key] = values.index(settings[key])
    return {key: value for key, value in drawn.items() if value is not None}


@contextmanager
def _quietly() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def suggestions(
    space: Space, earlier: Sequence[Trial], count: int, seed: int, require_valid: Callable[[dict[str, Any]], object]
) -> list[dict[str, Any]]:
    """Hyperparameters that the model accepts and, while the space has any left, that have not been tried."""
    defaults = earlier[0].settings
    distributions = {key: _distribution(values, isinstance(defaults[key], int)) for key, values in space.items()}
    own_seed = int(np.random.SeedSequence([seed, len(earlier)]).generate_state(1)[0])
    tried = [{key: trial.settings[key] for key in space} for trial in earlier]
    with _quietly():
        sampler = optuna.samplers.TPESampler(seed=own_seed, **_SAMPLER)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in earlier:
            drawn = _as_drawn(space, trial.settings)
            own = {key: distributions[key] for key in drawn}
            study.add_trial(optuna.create_trial(params=drawn, distributions=own, value=trial.validation_mrr or 0.0))

        def draw() -> dict[str, Any]:
            valid, refusal = None, None
            for _ in range(_DRAWS):
                settings = {key: _setting(space[key], value) for key, value in study.ask(distributions).params.items()}
                try:
                    require_valid(settings)
                except PoicoreError as error:
                    refusal = error
                    continue
                if (valid := settings) not in tried:
                    break
            if valid is None:
                raise PoicoreError(f"The model accepts none of {_DRAWS} draws from its search_space. {refusal}")
            return valid

        for _ in range(count):
            tried.append(draw())
    return tried[len(earlier) :]
