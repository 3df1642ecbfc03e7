"""Which past check-ins make up a prediction's score, in the models whose scores are sums over check-ins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.case import Case
from poicore.models import explanations as kinds

_MOST_CITED = 3
_PREDICTIONS = 3
_NOTABLE = 0.1
_SIMILAR_HOURS = 1.5
_SAME_PAUSE_HOURS = 0.05
_SOON_HOURS = 12


def amount(value: float, shares: np.ndarray) -> str:
    """Format a part of the sum of `shares`: as a percentage, or as a signed number if some of them are negative."""
    if (shares < 0).any():
        return text.signed(value)
    share = value / max(shares.sum(), 1e-30)
    return "<1%" if share < 0.005 else f"{share:.0%}"


@dataclass(frozen=True)
class Source:
    """The past POI whose check-ins together contribute most to a score."""

    poi: str
    positions: np.ndarray
    """The check-ins there, from the largest contribution down."""
    shares: np.ndarray
    """[T] every check-in's contribution."""

    @classmethod
    def of(cls, shares: np.ndarray, visits: pd.DataFrame) -> "Source":
        poi = pd.Series(shares).groupby(visits["poi"]).sum().idxmax()
        there = np.flatnonzero(visits["poi"] == poi)
        return cls(str(poi), there[np.argsort(-shares[there], kind="stable")], shares)

    def describe(self, where: str, score: str) -> str:
        count = len(self.positions)
        total = amount(self.shares[self.positions].sum(), self.shares)
        subject = f"{count} check-ins {where} give" if count > 1 else f"1 check-in {where} gives"
        return f"{subject} {total} {'to' if (self.shares < 0).any() else 'of'} {score}"


def cited_checkins(shares: np.ndarray, visits: pd.DataFrame) -> dict[int, int]:
    """Choose a few check-ins to name. Return the position of each, with the candidate that it is named for.

    They are the largest of the top-1 prediction's main source, the largest other contribution to that prediction if it
    is notable, and then the largest contributions to any of the top predictions.
    """
    top = shares[:_PREDICTIONS]
    cited = {int(Source.of(top[0], visits).positions[0]): 0}
    for at in np.argsort(-top[0], kind="stable").tolist():
        if len(cited) < 2 and top[0, at] >= _NOTABLE * top[0].sum():
            cited.setdefault(at, 0)
    for at in np.argsort(-top.max(axis=0), kind="stable").tolist():
        if len(cited) < _MOST_CITED:
            cited.setdefault(at, int(top[:, at].argmax()))
    return dict(sorted(cited.items(), key=lambda pair: (pair[1], -top[pair[1], pair[0]])))


def _raised_terms(found: kinds.AttentionExplanation, position: int) -> list[str]:
    """Return the terms that at least double the weight of a check-in that has more than average, the largest first."""
    if found.visit_weights[position] <= found.visit_weights.mean():
        return []
    raised = {}
    for name, term in found.weight_terms.items():
        # An hour is not favoured merely because the user's other check-ins are at worse ones.
        usual = np.median(found.rhythm) if name == kinds.RHYTHM and found.rhythm is not None else -np.inf
        raised[name] = term[position] - max(term.mean(), usual)
    return sorted((name for name in raised if raised[name] >= np.log(2)), key=raised.__getitem__, reverse=True)


@dataclass(frozen=True)
class Reason:
    """Why a check-in has extra weight, as a clause for a sentence and as a label for a figure."""

    clause: str
    label: str


def _timing(case: Case, visit: pd.Series) -> Reason:
    """Say how a check-in's time relates to the next one's. A learned rhythm can favour any gap, so this is measured."""
    then, now = visit["local_time"], case.time.tz_localize(None)
    hours = (now - then) / pd.Timedelta("1h")
    if hours < _SOON_HOURS:
        return Reason(f"it was within the last {_SOON_HOURS} hours", f"within {_SOON_HOURS} hours")
    if abs((hours + 12) % 24 - 12) > _SIMILAR_HOURS:
        return Reason("the learned weekly rhythm favours its time", "a favoured hour of the week")
    if then.day_of_week == now.day_of_week:
        return Reason("it was at a similar time on the same weekday", "similar time, same weekday")
    return Reason("it was at a similar time of day", "similar time of day")


def weight_reasons(
    found: kinds.AttentionExplanation, case: Case, visits: pd.DataFrame, position: int, places: Sequence[str]
) -> list[Reason]:
    """Return up to two reasons for a check-in's weight in STAN. `places` names the POI of each check-in."""
    reasons = []
    for term in _raised_terms(found, position):
        if term == kinds.FOLLOWS and position:
            before = places[position - 1]
            if visits["poi"].iat[position - 1] == visits["poi"].iat[-1]:
                reasons.append(Reason(f"it came after {before}, where the user is now", f"after {before}, as now"))
            else:
                reasons.append(
                    Reason(f"it came after {before}, which the model relates to the last check-in", f"after {before}")
                )
        elif term == kinds.RHYTHM:
            reasons.append(_timing(case, visits.iloc[position]))
        elif term == kinds.PAUSE and position:
            hours = visits["hours_before"].to_numpy()
            pause, wait = hours[position - 1] - hours[position], hours[-1]
            if max(pause, wait) <= 2 * min(pause, wait) + _SAME_PAUSE_HOURS:
                clause = f"it followed a pause of {text.duration(pause)}, like the current one of {text.duration(wait)}"
                reasons.append(Reason(clause, "after a similar pause"))
        elif term == kinds.WEEKEND:
            then, now = (time.day_of_week >= 5 for time in (visits["local_time"].iat[position], case.time))
            if then == now:
                day = "a weekend" if now else "a weekday"
                reasons.append(Reason(f"it was also on {day}", f"also on {day}"))
        elif term in (kinds.RECENCY, kinds.GAP) and (back := len(visits) - position) <= len(visits) / 2:
            latest = "latest" if back == 1 else f"{text.ordinal(back)} latest"
            reasons.append(Reason(f"it is the {latest}", f"the {latest} check-in"))
    return list(dict.fromkeys(reasons))[:2]


def branch_shares(found: kinds.DisentangledExplanation, visits: pd.DataFrame, candidate: int = 0) -> pd.DataFrame:
    """Sum the contributions at each past POI (index) in each branch (column), from the largest total down."""
    shares = pd.DataFrame({branch: values[candidate] for branch, values in found.shares.items()})
    sums = shares.groupby(visits["poi"], sort=False).sum()
    return sums.loc[sums.sum(axis=1).sort_values(ascending=False, kind="stable").index]
