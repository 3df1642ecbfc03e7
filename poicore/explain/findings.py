"""Why this prediction? What an explanation shows, picked out and put in words for pages and commands."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.data.case import Case
from poicore.models import explanations as kinds

# A lag with no more pairs than this behind it may be chance.
FEW_PAIRS = 4


def visits_read(case: Case, explanation: kinds.Explanation) -> pd.DataFrame:
    """The part of the history that the model read, numbered as the explanation's arrays are."""
    # Visits to POIs that the model does not know are not among its steps.
    visits = case.history[case.history["step"].isin(explanation.steps)]
    visits = visits.tail(len(explanation.steps)).reset_index(names="position")
    return visits.assign(place=visits["poi"].map(case.labels(explanation.candidates)))


def visit_numbers(case: Case, visits: pd.DataFrame, numbered: int) -> np.ndarray:
    """For the visits read, their numbers where the history's last few are numbered from 1. Earlier ones are below 1."""
    return visits["position"].to_numpy() + 1 - max(0, len(case.history) - numbered)


def latest_block(matrix: np.ndarray, count: int) -> np.ndarray:
    """A matrix's last visits against themselves, after a column for all the earlier ones if there are any."""
    recent = matrix[-count:, -count:]
    return np.column_stack([np.nansum(matrix[-count:, :-count], axis=1), recent]) if len(matrix) > count else recent


def carrying(weight: np.ndarray, share: float) -> int:
    """How many of the latest visits hold this share of the weight."""
    carried = np.abs(weight)[::-1].cumsum()
    return min(len(weight), int(np.searchsorted(carried, share * carried[-1])) + 1)


def _name(explanation: kinds.Explanation, case: Case, poi: str) -> str:
    return case.labels([*explanation.candidates, poi])[poi]


def when(visits: pd.DataFrame, position: int) -> str:
    return f"{visits['local_time'].iat[position]:%a %d %b %H:%M}"


def _place(visits: pd.DataFrame, position: int) -> str:
    return visits["place"].iat[position]


def opening(explanation: kinds.Explanation, case: Case) -> str:
    return f"{_name(explanation, case, explanation.candidates[0])} comes first."


def verdict(explanation: kinds.Explanation, case: Case) -> str:
    """How the truth fared, and the mechanism that did most for it."""
    rank, without = explanation.rank, explanation.ranks_without
    if case.truth is None:
        return ""
    if rank is None:
        is_hidden = case.split.protocol.new_places and case.is_revisit
        why = "was visited before" if is_hidden else "is unknown to the model or not in its list"
        return f"The truth, {_name(explanation, case, case.truth)}, {why}, so it is not ranked."
    fared = "That is right" if rank == 1 else f"The truth, {_name(explanation, case, case.truth)}, ranks {rank:,}"
    chief = next((name for name in without if without[name] >= 2 * rank), None)
    return f"{fared}: without {chief} the truth would rank {without[chief]:,}." if chief else f"{fared}."


def of_any_kind(explanation: kinds.Explanation, case: Case) -> str:
    return f"The model read {text.counted(len(explanation.steps), 'visit')}."


def telling_visits(explanation: kinds.AttentionExplanation, count: int = 3) -> list[int]:
    """The visit that gives most to the first choice, then those with the most weight."""
    by_say = np.argsort(-explanation.visit_weights, kind="stable")
    return list(dict.fromkeys([int(np.argmax(explanation.shares[0])), *by_say.tolist()]))[:count]


def chief_term(explanation: kinds.AttentionExplanation, position: int) -> str:
    """The term that lifts a visit's weight furthest above that of the average visit."""
    lifts = {name: term[position] - term.mean() for name, term in explanation.weight_terms.items()}
    return max(lifts, key=lifts.__getitem__, default=kinds.RECENCY)


def of_attention(explanation: kinds.AttentionExplanation, case: Case) -> str:
    visits, at = visits_read(case, explanation), telling_visits(explanation)[0]
    term, weight = chief_term(explanation, at), f"That visit has {explanation.visit_weights[at]:.0%} of the weight."
    if term == kinds.FOLLOWS and at:
        same = visits["poi"].iat[at - 1] == visits["poi"].iat[-1]
        where = "there too" if same else f"at {_place(visits, at - 1)}"
        why = (
            f"Now, at {_place(visits, -1)}, is like {when(visits, at - 1)}, {where}, and the user then went to "
            f"{_place(visits, at)}. {weight}"
        )
    elif term == kinds.RHYTHM and visits["hours_before"].iat[at] < 12:
        why = f"The next visit comes soon after that to {_place(visits, at)}, on {when(visits, at)}. {weight}"
    elif term == kinds.RHYTHM:
        why = f"The next visit's time is like {when(visits, at)}, when the user went to {_place(visits, at)}. {weight}"
    else:
        there = (visits["poi"] == explanation.candidates[0]).to_numpy()
        why = f"It draws most on the visit to {_place(visits, at)} on {when(visits, at)}."
        if there.any():
            share = explanation.visit_weights[there].sum()
            read = text.counted(len(visits), "visit")
            why = f"It is the place of {there.sum()} of the {read} read, with {share:.0%} of the weight."
        if not {kinds.FOLLOWS, kinds.RHYTHM} & explanation.weight_terms.keys():
            why += " This form gives a visit its weight by age, whatever the present place and hour."
    return f"{opening(explanation, case)} {why}"


@dataclass(frozen=True)
class Match:
    """A history laid against itself at one of a channel's chosen lags."""

    channel: str
    lag: int
    later: np.ndarray
    """The positions of the visits that have a pair."""
    earlier: np.ndarray
    same: np.ndarray
    """Whether each pair has the same `noun`."""
    noun: str
    parts: np.ndarray
    """Each pair's part of the correlation, where a perfect match is 1."""

    @property
    def repeated(self) -> int:
        """How many of the latest visits in a row are the same as their pairs."""
        return int(np.cumprod(self.same[::-1]).sum())


def channel_name(explanation: kinds.LagExplanation, channel: str) -> str:
    return channel.replace("poi", "POI").replace(
        "category", "H3 cell" if explanation.categories_are_cells else "category"
    )


def match_at(explanation: kinds.LagExplanation, visits: pd.DataFrame, channel: str, lag: int) -> Match:
    choice, later = explanation.channels[channel], np.arange(0 if explanation.wraps else lag, len(visits))
    by_category = channel != "poi" and not explanation.categories_are_cells
    values, earlier = visits["category" if by_category else "poi"].to_numpy(), (later - lag) % len(visits)
    parts = choice.parts[choice.lags.tolist().index(lag), later] / max(choice.perfect, 1e-12)
    return Match(
        channel, lag, later, earlier, values[later] == values[earlier], "category" if by_category else "place", parts
    )


def telling_lag(explanation: kinds.LagExplanation, channel: str) -> int:
    """Of a channel's chosen lags, the one whose visit gives most to the first choice."""
    lags = explanation.channels[channel].weighty_lags
    return int(lags[np.argmax(explanation.shares[0][-lags])])


def describe_match(explanation: kinds.LagExplanation, visits: pd.DataFrame, match: Match) -> str:
    pairs, back = text.counted(len(match.later), "pair"), text.counted(match.lag, "visit")
    latest = f"{match.repeated} visits have" if match.repeated > 1 else "visit has"
    likeness = f"The last {latest} the same {match.noun} as {back} earlier, and the user then went to"
    if not match.repeated:
        repeats = f"{match.same.sum()} of {pairs}, but not in the latest" if match.same.any() else f"none of {pairs}"
        likeness = f"At lag {match.lag} the {match.noun} repeats in {repeats}. That lag proposes"
    share = explanation.shares[0][-match.lag] / explanation.shares[0].sum()
    chance = f" The lag rests on only {pairs}, so it is no habit." if len(match.later) <= FEW_PAIRS else ""
    return f"{likeness} {_place(visits, -match.lag)}. That visit gives {share:.0%} of the first choice's score.{chance}"


def of_lags(explanation: kinds.LagExplanation, case: Case) -> str:
    visits = visits_read(case, explanation)
    for channel, choice in explanation.channels.items():
        if len(choice.lags) and choice.parts.size:
            match = match_at(explanation, visits, channel, telling_lag(explanation, channel))
            return f"{opening(explanation, case)} {describe_match(explanation, visits, match)}"
    return f"{opening(explanation, case)} No lag was chosen."


def level_name(level: kinds.BeamLevel) -> str:
    return f"geohash {level.precision}" if level.precision else "POIs"


def level_size(level: kinds.BeamLevel) -> str:
    """The longer side of its best cell."""
    return text.kilometres(max(geo.geohash_sides_km(level.winner))) if level.precision else "POIs"


def of_beam(explanation: kinds.BeamExplanation, case: Case) -> str:
    first = _name(explanation, case, explanation.candidates[0])
    if not explanation.used_beam:
        why = "is a place that the user knows" if explanation.beam else "stands, since the beam is off"
        return f"The beam did not rank this case. The POI head's first choice, {first}, {why}."
    if not explanation.levels[-1].kept.any():
        return f"The beam did not rank this case: its cells hold no new place. The POI head puts {first} first."
    regions = [level for level in explanation.levels if level.precision]
    way = f"narrows down to a cell {level_size(regions[-1])} across" if regions else "has no regions to follow"
    said = f"The beam ranked this case. It {way}, and puts {first} first."
    if explanation.rank is not None and (lost := explanation.truth_fell_at):
        among = f"cells {level_size(lost)} across" if lost.precision else "the POIs"
        return f"{said} It pruned the truth among {among}."
    return said


def place_weights(explanation: kinds.DisentangledExplanation, visits: pd.DataFrame, candidate: int) -> pd.DataFrame:
    """For each past place's id, its visits' summed weight in each branch."""
    weights = {branch: values[candidate] for branch, values in explanation.attention.items()}
    return pd.DataFrame(weights).groupby(visits["poi"], sort=False).sum()


def of_branches(explanation: kinds.DisentangledExplanation, case: Case) -> str:
    first, weights = explanation.candidates[0], place_weights(explanation, visits_read(case, explanation), 0)
    most = weights.abs().idxmax()

    def described(poi: str) -> str:
        if poi == first:
            return "the user's own visits there"
        both = case.dataset.places_by_id([poi, first])[["lat", "lon"]].to_numpy()
        apart = text.distance(float(geo.haversine_km(*both.ravel())))
        return f"visits to {_name(explanation, case, poi)}, {apart} from it"

    if len(most) > 1 and most.nunique() == 1:
        return f"{opening(explanation, case)} Both branches draw most on {described(most.iat[0])}."
    clauses = [f"the {branch} branch draws most on {described(poi)}" for branch, poi in most.items()]
    return f"{opening(explanation, case)} For it, {'; '.join(clauses)}."


def of_repeats(explanation: kinds.RevisitExplanation, case: Case) -> str:
    visits, at = visits_read(case, explanation), int(np.argmax(explanation.repeat))
    if not explanation.repeat.any():
        return f"{opening(explanation, case)} Only new places are ranked, so no visit can be repeated."
    return (
        f"{opening(explanation, case)} The likeliest visit to repeat is that to {_place(visits, at)} on "
        f"{when(visits, at)}, and somewhere new has {explanation.somewhere_new:.0%}."
    )
