"""Cases and their ranks in words, for pages, commands and captions."""

import pandas as pd

from poicore import text
from poicore.data.case import NEXT, Case
from poicore.data.visitor import VISITOR
from poicore.runs.prediction import Prediction

PART_NAMES = {"train": "seen in training", "validation": "validation case", "test": "test case", NEXT: "where next?"}


def part_name(case: Case) -> str:
    return "a visitor's check-in" if case.visitor and case.truth else PART_NAMES[case.part]


def who(case: Case) -> str:
    return "A visitor" if case.visitor and case.user == VISITOR else f"User {case.user}"


def describe_case(case: Case) -> str:
    marks = [part_name(case), *text.that_hold({"edited": case.edited, "simulated": case.dataset.simulated})]
    when = f"{'assumed to be at ' if case.truth is None else ''}{case.time:%a %d %b %Y %H:%M}"
    return " ".join([f"{who(case)}, step {case.step} ({', '.join(marks)}), {when} local time.", *history_notes(case)])


def history_notes(case: Case, dated: bool = True) -> list[str]:
    """What a reader would not guess from the visits shown."""
    notes = _filtered(case, dated)
    if case.split.protocol.history == "trajectory":
        count = len(case.current_visits)
        notes.append(
            f"Models read only the current trajectory: the last {f'{count} visits' if count > 1 else 'visit'}."
        )
    return notes


def _filtered(case: Case, dated: bool) -> list[str]:
    """A sentence, if the last visit of the history is not the user's last before this step."""
    if not (count := case.filtered_since):
        return []
    dataset = case.dataset
    latest = pd.Timestamp(dataset.clock[dataset.user_start[dataset.user_number(case.user)] + case.step - 1])
    when = f", up to {latest:%d %b %Y}," if dated else ""
    return [
        f"After the last visit shown, {count:,} later check-in{'s' * (count > 1)}{when} "
        f"{'were' if count > 1 else 'was'} filtered out ({case.split.protocol.label})."
    ]


def describe_rank(prediction: Prediction) -> str:
    case, steps = prediction.case, list(map(str, prediction.pushed_out))
    full = f" The model's window was full, so it no longer holds step {text.listed(steps)}." if steps else ""
    full += "".join(f" {note}" for note in prediction.notes)
    if case.truth is None:
        kept = " that the filters kept" if case.filtered_since else ""
        return f"This step lies after the last check-in{kept}, so there is no truth.{full}"
    place = case.dataset.places_by_id([case.truth])["place"].iat[0]
    rank = "was visited before, so it is not ranked" if prediction.truth_is_hidden else "is not in the list"
    if prediction.truth_is_unknown:
        rank = "is unknown to the model, and counts as a miss"
    if prediction.rank:
        among = " new places" if prediction.hides_visited else ""
        rank = f"ranks {prediction.rank:,} of {prediction.pois_ranked:,}{among}"
    return f"The true next place, {place}, {rank}.{full}"
