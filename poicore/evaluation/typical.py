"""A typical test target among those that one run wins against another."""

from dataclasses import dataclass

import numpy as np

from poicore.evaluation.slices import target_facts
from poicore.runs.run import Run, scored_by_all

_TOP = 5


@dataclass(frozen=True)
class TypicalWin:
    user: str
    step: int
    wins: int
    losses: int
    targets: int

    def sentences(self, ours: str, baseline: str) -> str:
        """How typical it is."""
        wins, losses = (f"{count:,} ({count / self.targets:.1%})" for count in (self.wins, self.losses))
        return (
            f"Of the {self.targets:,} test targets, {ours} ranks the true place in its top {_TOP} and above {baseline} "
            f"on {wins}, and the reverse holds on {losses}. Among the former, this case has the median lead in "
            "reciprocal rank."
        )


def typical_win(ours: Run, baseline: Run) -> TypicalWin | None:
    """Of the wins with the median lead, one that a map shows well. Only targets that both cover count."""
    own, theirs, both = ours.ranks(), baseline.ranks(), ours.covered() & baseline.covered()
    both &= scored_by_all([ours, baseline], len(both))
    wins, losses = (np.flatnonzero(both & (a <= _TOP) & (a < b)) for a, b in ((own, theirs), (theirs, own)))
    if not len(wins):
        return None
    lead = 1 / own[wins] - 1 / theirs[wins]
    facts = target_facts(ours.split).take(wins[lead == np.sort(lead)[(len(lead) - 1) // 2]])
    merit = facts["km"].between(0.5, 8) * 4 + (facts["history"] >= 20) * 2 + (facts["hours"] < 24)
    case = facts.loc[merit.idxmax()]
    return TypicalWin(str(case["user"]), int(case["step"]), len(wins), len(losses), int(both.sum()))
