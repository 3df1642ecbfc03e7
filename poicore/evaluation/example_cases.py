"""Test cases that are chosen as examples, to open a page or to illustrate a paper."""

from dataclasses import dataclass

import numpy as np

from poicore.evaluation.targets import target_facts
from poicore.explain import bypass
from poicore.metrics import TOP_KEPT
from poicore.runs.run import Run, scored_by_all

_TOP = 5
# How many targets to rank with a mechanism bypassed at first, and how many more if too few cases were found.
_BATCHES = (48, 300)
# The ratio of the rank with a mechanism bypassed to the rank with it.
_MUCH_WORSE = 4


def good_first_case(run: Run) -> tuple[str, int]:
    """Choose among the users' last test targets, preferring a hit, a move of a few km, and a long history."""
    facts = target_facts(run.split).assign(rank=run.ranks())
    facts = facts[scored_by_all([run], len(facts))].drop_duplicates("user", keep="last")
    merit = (facts["rank"] <= _TOP) * 4 + facts["km"].between(0.5, 8) * 2 + facts["history"].between(30, 300)
    merit += np.isfinite(facts["rank"]) * 8 + (facts["hours"] < 24) * 0.5
    best = facts.loc[merit.idxmax()]
    return str(best["user"]), int(best["step"])


def decided_cases(run: Run, mechanism: str) -> list[tuple[str, int]]:
    """Find a few test targets whose rank is much worse with a mechanism bypassed, the clearest first.

    Only some targets are tried, so that a page need not wait for the whole test set.
    """
    facts = target_facts(run.split)
    ranks = run.ranks()
    suits_a_map = (facts["km"].between(0.3, 10) & (facts["history"] >= 20) & (facts["hours"] < 48)).to_numpy()
    preferences = (ranks > 1, ~suits_a_map, ranks > _TOP)
    order = np.lexsort((np.random.default_rng(0).random(len(ranks)), *preferences))
    ratio = np.zeros(len(ranks))
    for batch in [order] if bypass.is_stored(run, mechanism) else np.split(order, np.cumsum(_BATCHES))[:-1]:
        chosen = np.sort(batch[np.isfinite(ranks[batch])])
        if len(chosen) and np.count_nonzero(ratio >= _MUCH_WORSE) < 3:
            ratio[chosen] = bypass.ranks_without(run, mechanism, chosen) / ranks[chosen]
    best = np.lexsort((-ratio, *preferences, ratio < _MUCH_WORSE))
    found = best[(ratio[best] >= 2) & (ranks[best] <= TOP_KEPT)]
    return list(zip(facts["user"].take(found), facts["step"].take(found).tolist(), strict=True))


@dataclass(frozen=True)
class TypicalWin:
    """A case in which one run beats another, with the numbers of wins, losses and test targets."""

    user: str
    step: int
    wins: int
    losses: int
    targets: int

    def sentences(self, ours: str, baseline: str) -> list[str]:
        wins, losses = (f"{count:,} ({count / self.targets:.1%})" for count in (self.wins, self.losses))
        return [
            f"We say that a model wins an instance if it ranks the ground truth in its top {_TOP} and above the rank "
            "that the other model gives it.",
            f"{ours} wins {wins} of the {self.targets:,} test instances, and {baseline} wins {losses}.",
            f"From the wins of {ours} with the median gain in reciprocal rank, we show one that is easy to read on "
            "a map.",
        ]


def typical_win(ours: Run, baseline: Run) -> TypicalWin | None:
    """Choose a win with the median difference in reciprocal rank, among the targets that both runs cover."""
    own, theirs = ours.ranks(), baseline.ranks()
    both = ours.covered() & baseline.covered() & scored_by_all([ours, baseline], len(own))
    wins, losses = (np.flatnonzero(both & (a <= _TOP) & (a < b)) for a, b in ((own, theirs), (theirs, own)))
    if not len(wins):
        return None
    lead = 1 / own[wins] - 1 / theirs[wins]
    facts = target_facts(ours.split).take(wins[lead == np.quantile(lead, 0.5, method="lower")])
    merit = facts["km"].between(0.5, 8) * 4 + (facts["history"] >= 20) * 2 + (facts["hours"] < 24)
    case = facts.loc[merit.idxmax()]
    return TypicalWin(str(case["user"]), int(case["step"]), len(wins), len(losses), int(both.sum()))
