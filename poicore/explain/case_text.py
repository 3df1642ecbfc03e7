"""Descriptions of cases and their ranks, for pages, commands and captions."""

import pandas as pd

from poicore import text
from poicore.data.case import NEXT, Case
from poicore.data.visitor import VISITOR
from poicore.runs.prediction import Prediction

_PART_NAMES = {"train": "seen in training", "validation": "validation case", "test": "test case", NEXT: "where next?"}


def part_name(case: Case) -> str:
    return "a visitor's check-in" if case.visitor and case.truth else _PART_NAMES[case.part]


def who(case: Case) -> str:
    return "A visitor" if case.visitor and case.user == VISITOR else f"User {case.user}"


def describe_case(case: Case) -> str:
    marks = [part_name(case), *text.that_hold({"edited": case.edited, "simulated": case.dataset.simulated})]
    when = f"{'assumed to be at ' if case.truth is None else ''}{case.time:%a %d %b %Y %H:%M}"
    return " ".join([f"{who(case)}, step {case.step} ({', '.join(marks)}), {when} local time.", *history_notes(case)])


def history_notes(case: Case, dated: bool = True) -> list[str]:
    """Say if the latest check-ins were filtered out, or if models read only the current trajectory."""
    notes = []
    if count := case.filtered_since:
        data = case.dataset
        latest = pd.Timestamp(data.clock[data.user_start[data.user_number(case.user)] + case.step - 1])
        until = f", up to {latest:%d %b %Y}," if dated else ""
        notes.append(
            f"After the last check-in shown, {text.counted(count, 'later check-in')}{until} "
            f"{'were' if count > 1 else 'was'} filtered out ({case.split.protocol.label})."
        )
    if case.split.protocol.history == "trajectory":
        length = text.counted(len(case.current_visits), "check-in")
        notes.append(f"Models read only the current trajectory, which has {length}.")
    return notes


def describe_rank(prediction: Prediction) -> str:
    case = prediction.case
    if case.truth is None:
        kept = " that the filters kept" if case.filtered_since else ""
        said = f"This step comes after the last check-in{kept}, so there is no ground truth."
    else:
        rank = "was visited before, so it is not ranked" if prediction.truth_is_hidden else "is not in the list"
        if prediction.truth_is_unknown:
            rank = "is unknown to the model, and counts as a miss"
        if prediction.rank:
            among = " unvisited POIs" if prediction.hides_visited else ""
            rank = f"ranks {prediction.rank:,} of {prediction.pois_ranked:,}{among}"
        said = f"The ground truth, {case.dataset.places_by_id([case.truth])['place'].iat[0]}, {rank}."
    if steps := list(map(str, prediction.pushed_out)):
        said += f" The model's window was full, so it no longer holds step {text.listed(steps)}."
    return " ".join([said, *prediction.notes])
