"""The numbers that pages, figures and sentences take from an explanation's arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.data.case import Case
from poicore.models import explanations as kinds

# The correlation at a lag with no more pairs than this may be due to chance.
FEW_PAIRS = 4
_CERTAIN = 0.9


def visits_read(case: Case, explanation: kinds.Explanation) -> pd.DataFrame:
    """Return the check-ins that the model read, indexed as the explanation's arrays are."""
    # Check-ins at POIs that the model does not know are not among its steps.
    visits = case.history[case.history["step"].isin(explanation.steps)]
    visits = visits.tail(len(explanation.steps)).reset_index(names="position")
    return visits.assign(place=visits["poi"].map(case.labels(explanation.candidates)))


def visit_numbers(case: Case, visits: pd.DataFrame, numbered: int) -> np.ndarray:
    """Number check-ins as a map does, from 1 for the last `numbered` of the history. Earlier ones get less than 1."""
    return visits["position"].to_numpy() + 1 - max(0, len(case.history) - numbered)


def km_between(case: Case, pois: Iterable[str], other: str) -> np.ndarray:
    places = case.dataset.places_by_id([other, *pois])
    lat, lon = places["lat"].to_numpy(), places["lon"].to_numpy()
    return geo.haversine_km(lat[0], lon[0], lat[1:], lon[1:])


def candidate_ranks(explanation: kinds.Explanation, case: Case) -> dict[str, int]:
    """Return each candidate's rank. The ground truth's may lie beyond the others'."""
    ranks = {poi: rank for rank, poi in enumerate(explanation.candidates.tolist(), 1)}
    return ranks | ({case.truth: explanation.rank} if case.truth in ranks and case.truth and explanation.rank else {})


def shown_matrix(matrix: np.ndarray) -> np.ndarray:
    """Blank the upper triangle of an attention matrix if no check-in attends to a later one."""
    return matrix if np.triu(matrix, 1).any() else np.where(np.tri(len(matrix), dtype=bool), matrix, np.nan)


def latest_visits_with_share(weight: np.ndarray, share: float) -> int:
    """Return how many of the latest check-ins are needed to reach a share of the total weight."""
    total = np.abs(weight)[::-1].cumsum()
    return min(len(weight), int(np.searchsorted(total, share * total[-1])) + 1)


def largest_weights(weights: np.ndarray, count: int = 3) -> list[int]:
    return np.argsort(-np.abs(weights), kind="stable")[:count].tolist()


def weight_text(explanation: kinds.VisitWeights, weight: float) -> str:
    """Format a weight, as a percentage if the weights are a distribution."""
    is_distribution = (explanation.weights >= 0).all() and np.allclose(explanation.weights.sum(axis=1), 1, atol=0.01)
    return f"{weight:.0%}" if is_distribution else f"{weight:.3g}"


def when(visits: pd.DataFrame, position: int) -> str:
    return f"{visits['local_time'].iat[position]:%a %d %b %H:%M}"


@dataclass(frozen=True)
class LagMatch:
    """A history compared with itself at one of a channel's selected lags."""

    channel: str
    lag: int
    later: np.ndarray
    """The position of the later check-in of each pair."""
    earlier: np.ndarray
    same: np.ndarray
    """Whether the two check-ins of each pair have the same `noun`."""
    noun: str
    parts: np.ndarray
    """Each pair's contribution to the correlation, scaled so that a perfect match sums to 1."""


def channel_name(explanation: kinds.LagExplanation, channel: str) -> str:
    category = "H3 cell" if explanation.categories_are_cells else "category"
    return channel.replace("poi", "POI").replace("category", category)


def match_at(explanation: kinds.LagExplanation, visits: pd.DataFrame, channel: str, lag: int) -> LagMatch:
    choice = explanation.channels[channel]
    later = np.arange(0 if explanation.wraps else lag, len(visits))
    earlier = (later - lag) % len(visits)
    noun = "POI" if channel == "poi" or explanation.categories_are_cells else "category"
    values = visits[noun.lower()].to_numpy()
    parts = choice.parts[choice.lags.tolist().index(lag), later] / max(choice.perfect, 1e-12)
    return LagMatch(channel, lag, later, earlier, values[later] == values[earlier], noun, parts)


def top_lag(explanation: kinds.LagExplanation, channel: str) -> int:
    """Return the channel's selected lag whose check-in contributes most to the top-1 prediction."""
    lags = explanation.channels[channel].weighty_lags
    return int(lags[np.argmax(explanation.shares[0][-lags])])


def top_match(
    explanation: kinds.LagExplanation, visits: pd.DataFrame, channel: str | None = None, lag: int | None = None
) -> LagMatch | None:
    """Return the match at a channel's lag, by default the first channel's `top_lag`, or None if no lag was selected."""
    channel = channel or next((name for name, choice in explanation.channels.items() if len(choice.lags)), None)
    return match_at(explanation, visits, channel, lag or top_lag(explanation, channel)) if channel else None


def levels_with_a_choice(explanation: kinds.BeamExplanation) -> list[kinds.BeamLevel]:
    """Return the levels from the coarsest one that was in doubt, or at which paths part, down to the POIs."""

    def has_choice(level: kinds.BeamLevel) -> bool:
        is_certain = level.log_probability[level.cells == level.winner][0] > np.log(_CERTAIN)
        return not is_certain or len({level.winner, level.head, level.truth or level.winner}) > 1

    *regions, _ = explanation.levels
    first = next((number for number, level in enumerate(regions) if has_choice(level)), max(0, len(regions) - 1))
    return explanation.levels[first:]


def path_shares(level: kinds.BeamLevel) -> np.ndarray:
    """Return the probability of each cell's path, relative to the best one that the beam reached."""
    return np.exp(np.minimum(level.path_score - level.path_score[0], 0))


def fate(level: kinds.BeamLevel, cell: str) -> str:
    """Return a cell's probability as text, or 'pruned' where the beam dropped it, or a dash below that."""
    at = np.flatnonzero(level.cells == cell)[0]
    if not level.kept[at]:
        return "pruned" if level.reached[at] else "–"
    probability = np.exp(level.log_probability[at])
    return f"{probability:.{2 if probability >= 0.1 else 3 if probability >= 0.01 else 4}f}".replace(
        "0.0000", "<0.0001"
    )


def level_name(level: kinds.BeamLevel) -> str:
    return f"geohash {level.precision}" if level.precision else "POIs"


def level_size(level: kinds.BeamLevel) -> str:
    """Return the length of the longer side of a level's best cell, as text."""
    return text.kilometres(max(geo.geohash_sides_km(level.winner))) if level.precision else "POIs"


def place_weights(explanation: kinds.DisentangledExplanation, visits: pd.DataFrame, candidate: int) -> pd.DataFrame:
    """Sum the weights of the check-ins at each POI (index) in each branch (column)."""
    weights = {branch: values[candidate] for branch, values in explanation.attention.items()}
    return pd.DataFrame(weights).groupby(visits["poi"], sort=False).sum()
