"""Intervals and tests. A user's targets are not independent, so users are what is resampled."""

from collections.abc import Iterable, Iterator

import numpy as np

from poicore.metrics import gain_of

SIGNIFICANT = 0.05
RESAMPLES, _SIGN_FLIPS = 1_000, 2_000
_DRAWS_AT_ONCE = 2**22


def user_totals(ranks: np.ndarray, user: np.ndarray, metrics: Iterable[str]) -> np.ndarray:
    """[users, metrics] each user's summed gains, averaged over runs. `ranks` is [runs, targets]."""
    return np.column_stack([np.bincount(user, gain_of(name)(ranks).mean(axis=0)) for name in metrics])


def _rounds(total: int, users: int) -> Iterator[int]:
    size = max(1, _DRAWS_AT_ONCE // users)
    return (min(size, total - done) for done in range(0, total, size))


def bootstrap_intervals(totals: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[2, columns] 95% percentile intervals of the mean over targets. `targets` counts each user's."""
    rng, users, means = np.random.default_rng(0), len(targets), []
    for rounds in _rounds(RESAMPLES, users):
        drawn = rng.integers(users, size=(rounds, users)) + users * np.arange(rounds)[:, None]
        times = np.bincount(drawn.ravel(), minlength=rounds * users).reshape(rounds, users).astype(float)
        means.append(times @ totals / (times @ targets)[:, None])
    return np.percentile(np.concatenate(means), [2.5, 97.5], axis=0)


def sign_flip_p(differences: np.ndarray, tests: int = 1) -> np.ndarray:
    """[columns] two-sided p-values of a paired permutation test on users' differences [users, columns].

    One of many `tests` takes more flips, or no p-value could be small enough to outlast the correction.
    """
    rng, observed = np.random.default_rng(0), np.abs(differences.sum(axis=0))
    as_large, flips = np.zeros(len(observed)), max(_SIGN_FLIPS, 100 * tests)
    for rounds in _rounds(flips, len(differences)):
        signs = rng.integers(2, size=(rounds, len(differences)), dtype=np.int8) * 2.0 - 1
        as_large += (np.abs(signs @ differences) >= observed - 1e-9).sum(axis=0)
    return (as_large + 1) / (flips + 1)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values. NaN stands for no test, and does not count."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
