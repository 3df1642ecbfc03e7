"""A user's journey: the ground truth's stored rank at each of their test check-ins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poicore import text
from poicore.data.case import Case
from poicore.evaluation.targets import target_facts
from poicore.runs.run import Run


@dataclass(frozen=True)
class Journey:
    steps: list[int]
    places: list[str]
    """The ground truth at each step."""
    ranks: np.ndarray
    """A row for each run. A miss with no rank is infinite, and a step that the run's metrics leave out is NaN."""
    placings: list[list[str]]
    """The same ranks in words, with the reason for any that is missing."""

    def step_after(self, step: int) -> int | None:
        return next((later for later in self.steps if later > step), None)


def _placings(run: Run, ranks: np.ndarray, covered: np.ndarray) -> list[str]:
    absent = "not in the imported file" if run.record.imported else "unknown to the model"
    skipped = absent if run.record.imported else "seen in training, so not scored"
    reasons = np.select([np.isnan(ranks), covered], [skipped, "not in the imported list"], absent)
    return [
        text.ordinal(int(rank)) if np.isfinite(rank) else str(why) for rank, why in zip(ranks, reasons, strict=True)
    ]


def journey_of(runs: Sequence[Run], case: Case) -> Journey | None:
    """Return the journey of a case's user, over the test check-ins that any of the runs scores. A visitor has none."""
    if case.visitor:
        return None
    facts = target_facts(runs[0].split)
    scored = np.array([run.scored() for run in runs])
    own = np.flatnonzero((facts["user"] == case.user).to_numpy() & scored.any(axis=0))
    if not len(own):
        return None
    ranks = np.where(scored[:, own], [run.ranks()[own] for run in runs], np.nan)
    placings = [_placings(run, row, run.covered()[own]) for run, row in zip(runs, ranks, strict=True)]
    return Journey(facts["step"].iloc[own].tolist(), facts["place"].iloc[own].tolist(), ranks, placings)


def describe_journey(journey: Journey, case: Case, hide_visited: bool) -> str:
    """Say what the stored ranks are, and where they differ from the case's own."""
    is_new_only = case.split.protocol.new_places
    among = " among unvisited POIs" if is_new_only else ""
    differences = {"with visited POIs not hidden": hide_visited and not is_new_only, "without the what-if": case.edited}
    counted = text.counted(len(journey.steps), "test check-in")
    return ", ".join([f"The ground truth's rank{among} at this user's {counted}", *text.that_hold(differences)]) + "."
