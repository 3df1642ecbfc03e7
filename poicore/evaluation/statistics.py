"""Confidence intervals and tests that cover two sources of variation: the sample of users, and the seeds.

A user's targets are not independent, so users are resampled. Seeds are too few to resample, so each resample
is shifted by a draw from Student's t, scaled by the standard error of the mean over seeds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from poicore.metrics import gain_of

SIGNIFICANT = 0.05
RESAMPLES = 1_000
SIGN_FLIPS = 2_000
_DRAWS_AT_ONCE = 2**22


def _rounds(total: int, users: int) -> Iterator[int]:
    size = max(1, _DRAWS_AT_ONCE // users)
    return (min(size, total - done) for done in range(0, total, size))


@dataclass(frozen=True)
class Estimate:
    """Means over targets and seeds, or differences between such means, with a column for each."""

    totals: np.ndarray
    """[users, columns] each user's summed gains, averaged over seeds."""
    targets: np.ndarray
    """[users, columns] each user's number of targets."""
    seed_variance: np.ndarray
    """[columns] the variance of the mean over seeds. It is 0 with one seed."""
    shared_variance: np.ndarray
    """[columns] the part of `seed_variance` that is specific to users, which resampling users also measures."""
    degrees: np.ndarray
    """[columns] the degrees of freedom of the seeds' variance. They are infinite with one seed."""

    @classmethod
    def of(cls, ranks: np.ndarray, user: np.ndarray, metrics: Sequence[str]) -> "Estimate":
        """Estimate the metrics from ranks [seeds, targets] and each target's user, numbered from 0."""
        return cls.of_values([gain_of(name)(ranks) for name in metrics], user)

    @classmethod
    def of_values(cls, values: Sequence[np.ndarray], user: np.ndarray) -> "Estimate":
        """Estimate a mean from each array [seeds, targets], in which NaN marks a target that is left out."""
        seeds = len(values[0])
        targets = np.array([np.bincount(user, ~np.isnan(each[0])) for each in values])
        totals = np.array([[np.bincount(user, np.nan_to_num(each[seed])) for each in values] for seed in range(seeds)])
        means = totals.sum(axis=2) / targets.sum(axis=1)
        residuals = (totals - means[:, :, None] * targets) / targets.sum(axis=1, keepdims=True)
        variances = np.array([means.var(axis=0), residuals.var(axis=0).sum(axis=1)]) / max(1, seeds - 1)
        degrees = np.full(means.shape[1], seeds - 1 or np.inf)
        return cls(totals.mean(axis=0).T, targets.T, variances[0], variances[1], degrees)

    @classmethod
    def joined(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        """Concatenate the columns of several estimates, so that users are resampled only once."""
        names = ("totals", "targets", "seed_variance", "shared_variance", "degrees")
        columns = {name: np.hstack([getattr(each, name) for each in estimates]) for name in names}
        return cls(**columns)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.totals - other.totals,
            self.targets,
            self.seed_variance + other.seed_variance,
            self.shared_variance + other.shared_variance,
            # The smaller keeps the coverage whatever the two variances are.
            np.minimum(self.degrees, other.degrees),
        )

    @property
    def means(self) -> np.ndarray:
        return self.totals.sum(axis=0) / self.targets.sum(axis=0)

    def _with_seeds(self, errors: np.ndarray) -> np.ndarray:
        """Add the variation between seeds to the errors [draws, columns] that come from resampling users."""
        own_share = 1 - self.shared_variance / np.maximum(errors.var(axis=0), 1e-300)
        # Evenly spaced quantiles give the tails more steadily than random draws would.
        degrees, column = np.unique(self.degrees, return_inverse=True)
        quantiles = stdtrit(degrees, (np.arange(len(errors))[:, None] + 0.5) / len(errors))[:, column]
        return errors * np.sqrt(own_share.clip(0)) + quantiles * np.sqrt(self.seed_variance)

    def intervals(self) -> np.ndarray:
        """Return 95% percentile intervals [2, columns]."""
        rng = np.random.default_rng(0)
        users = len(self.targets)
        means = []
        for rounds in _rounds(RESAMPLES, users):
            drawn = rng.integers(users, size=(rounds, users)) + users * np.arange(rounds)[:, None]
            times = np.bincount(drawn.ravel(), minlength=rounds * users).reshape(rounds, users).astype(float)
            means.append(times @ self.totals / np.maximum(times @ self.targets, 1))
        return self.means + np.percentile(self._with_seeds(np.concatenate(means) - self.means), [2.5, 97.5], axis=0)

    def p_values(self, tests: int = 1) -> np.ndarray:
        """Return two-sided p-values [columns], from flipping the sign of each user's difference at random.

        More `tests` need more flips, or no p-value could be small enough to be significant after correction. So does a
        p-value that is close enough to a corrected threshold for chance to decide.
        """
        flips = max(SIGN_FLIPS, 100 * tests)
        p = self._flipped(flips)
        return self._flipped(10 * flips) if ((p > SIGNIFICANT / tests / 3) & (p < 2 * SIGNIFICANT)).any() else p

    def _flipped(self, flips: int) -> np.ndarray:
        rng = np.random.default_rng(0)
        users = len(self.targets)
        sums = [
            (rng.integers(2, size=(rounds, users), dtype=np.int8) * 2.0 - 1) @ self.totals
            for rounds in _rounds(flips, users)
        ]
        by_chance = self._with_seeds(np.concatenate(sums) / self.targets.sum(axis=0))
        return ((np.abs(by_chance) >= np.abs(self.means) - 1e-12).sum(axis=0) + 1) / (flips + 1)


def sources(has_seeds: bool) -> str:
    """Name the sources of variation that intervals and tests cover."""
    return "users and seeds" if has_seeds else "users"


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values by Holm's method. NaN means that no test was made, and is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
