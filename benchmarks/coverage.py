"""How often 95% intervals contain the true value, in simulation: `python -m benchmarks.coverage`."""

import numpy as np

from poicore.evaluation.statistics import SIGNIFICANT, Estimate

TRUE_MEAN = 0.4


def coverage(seeds: int, seed_deviation: float, repeats: int, users: int = 100) -> np.ndarray:
    """Simulate two equally good models.

    Return how often the interval of one's mean contains its true value, how often that of their difference contains 0,
    how often the test finds no difference, and how often the interval of the difference over users alone contains 0.
    """
    rng, held = np.random.default_rng(0), []
    for _ in range(repeats):
        user = np.repeat(np.arange(users), rng.integers(2, 20, users))
        difficulty = rng.uniform(0, 1, len(user)) + rng.uniform(-0.15, 0.15, users)[user]
        luck = rng.normal(0, seed_deviation, (2, seeds, 1)) + rng.normal(0, 0.1, (2, seeds, len(user)))
        ranks = np.where(difficulty + luck < TRUE_MEAN, 1, np.inf)
        first, second = (Estimate.of(own, user, ["mrr"]) for own in ranks)
        lead = first - second
        alone = Estimate(lead.totals, lead.targets, np.zeros(1), np.zeros(1), lead.degrees)
        low, high = Estimate.joined([first, lead, alone]).intervals()
        holds = (low <= [TRUE_MEAN, 0, 0]) & (high >= [TRUE_MEAN, 0, 0])
        held.append([holds[0], holds[1], lead.p_values()[0] >= SIGNIFICANT, holds[2]])
    return np.mean(held, axis=0)


if __name__ == "__main__":
    print("| seeds | SD between seeds | mean | difference | test | difference, users alone |")
    for seeds in (2, 3, 5):
        for deviation in (0, 0.01, 0.04):
            print(f"| {seeds} | {deviation} |", *(f"{share:.1%} |" for share in coverage(seeds, deviation, 1_000)))
