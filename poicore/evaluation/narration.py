"""Cases and explanations in words, for pages, commands and captions."""

from functools import singledispatch

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.case import NEXT, Case
from poicore.models import explanations as kinds
from poicore.workspace.prediction import Prediction

PART_NAMES = {"train": "seen in training", "validation": "validation case", "test": "test case", NEXT: "where next?"}


def describe_case(case: Case) -> str:
    marks = [PART_NAMES[case.part], *text.that_hold({"edited": case.edited, "simulated": case.split.dataset.simulated})]
    when = f"{'assumed to be at ' if case.truth is None else ''}{case.time:%a %d %b %Y %H:%M}"
    return " ".join([f"User {case.user}, step {case.step} ({', '.join(marks)}), {when} local time.", *filtered(case)])


def filtered(case: Case, dated: bool = True) -> list[str]:
    """A sentence, if the last visit of the history is not the user's last before this step."""
    if not (count := case.filtered_since):
        return []
    dataset = case.split.dataset
    latest = pd.Timestamp(dataset.clock[dataset.user_start[dataset.user_number(case.user)] + case.step - 1])
    when = f", up to {latest:%d %b %Y}," if dated else ""
    return [
        f"After the last visit shown, {count:,} later check-in{'s' * (count > 1)}{when} "
        f"{'were' if count > 1 else 'was'} filtered out ({case.split.protocol.label})."
    ]


def describe_rank(prediction: Prediction) -> str:
    case, steps = prediction.case, list(map(str, prediction.pushed_out))
    full = f" The model's window was full, so it no longer holds step {text.listed(steps)}." if steps else ""
    if case.truth is None:
        kept = " that the filters kept" if case.filtered_since else ""
        return f"This step lies after the last check-in{kept}, so there is no truth.{full}"
    place = case.split.dataset.places_by_id([case.truth])["place"].iat[0]
    rank = f"ranks {prediction.rank:,} of {len(case.split.candidates):,}" if prediction.rank else "is not in the list"
    return f"The true next place, {place}, {rank}.{full}"


def visits_read(case: Case, explanation: kinds.Explanation) -> pd.DataFrame:
    """The part of the history that the model read, numbered as the explanation's arrays are."""
    return case.history.tail(len(explanation.steps)).reset_index(drop=True)


def repeated_stretches(visits: pd.DataFrame, lag: int, column: str) -> np.ndarray:
    """For each visit, whether the one `lag` visits earlier has the same value."""
    return (visits[column] == visits[column].shift(lag)).to_numpy()


def level_name(level: kinds.BeamLevel) -> str:
    return f"geohash {level.precision}" if level.precision else "POIs"


def describe_explanation(case: Case, explanation: kinds.Explanation) -> list[str]:
    ranks = [f"The truth ranks {explanation.rank}."] if explanation.rank is not None else []
    ranks += [f"With {name} bypassed, it ranks {rank}." for name, rank in explanation.ranks_without.items()]
    return [finding(explanation, visits_read(case, explanation)), *ranks]


def _visit(visits: pd.DataFrame, position: int) -> str:
    return f"{visits['place'].iat[position]} ({text.duration(visits['hours_before'].iat[position])} earlier)"


@singledispatch
def finding(explanation: kinds.Explanation, visits: pd.DataFrame) -> str:
    """One factual sentence on what the model did."""
    return f"The model read {len(visits)} visits."


@finding.register
def _(explanation: kinds.AttentionExplanation, visits: pd.DataFrame) -> str:
    strongest = int(np.argmax(explanation.shares[0]))
    return f"Of {len(visits)} visits read, the first choice draws most on {_visit(visits, strongest)}."


@finding.register
def _(explanation: kinds.LagExplanation, visits: pd.DataFrame) -> str:
    for channel, choice in explanation.channels.items():
        if len(choice.lags):
            lag = int(choice.lags[0])
            return f"The strongest lag in the {channel.replace('poi', 'POI')} channel is {lag}: {_visit(visits, -lag)}."
    return "No lag was chosen."


@finding.register
def _(explanation: kinds.BeamExplanation, visits: pd.DataFrame) -> str:
    first = f"The POI head's first choice is {'' if explanation.first_choice_visited else 'not '}in the history"
    follows = explanation.used_beam != explanation.first_choice_visited
    ranker = "beam" if explanation.used_beam else "head"
    branch = f"{first}, {'so' if follows else 'but by the settings'} the {ranker} ranks."
    if explanation.rank is None:
        return branch
    lost = explanation.truth_fell_at
    return f"{branch} The truth {f'leaves the beam at {level_name(lost)}' if lost else 'stays in the beam to the end'}."


@finding.register
def _(explanation: kinds.DisentangledExplanation, visits: pd.DataFrame) -> str:
    places = {name: visits["place"].iat[int(np.argmax(np.abs(w[0])))] for name, w in explanation.attention.items()}
    return f"For the first choice, {text.listed([f'the {n} branch weighs {p} most' for n, p in places.items()])}."


@finding.register
def _(explanation: kinds.RevisitExplanation, visits: pd.DataFrame) -> str:
    likeliest = _visit(visits, int(np.argmax(explanation.repeat)))
    return f"The likeliest visit to repeat is {likeliest}, and somewhere new has {explanation.somewhere_new:.0%}."
