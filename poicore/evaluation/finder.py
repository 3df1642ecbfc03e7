"""The case finder. It also counts the opposite cases, so that a paper can say how typical an example is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import text
from poicore.errors import PoicoreError
from poicore.evaluation.targets import target_facts, top1_predictions
from poicore.explain import bypass
from poicore.runs.inference import check_k
from poicore.runs.run import Run, scored_by_all

RIGHT_AND_WRONG = "A right, B wrong"
NEW_PLACE = "A new place found"
WRONG_REGION = "Right category, wrong region"
BEAM_RESCUE = "The beam rescues the POI head"
DECIDED = "A mechanism decides"
ALL_WRONG = "All models wrong"
# Each kind's name in Python, and on the page and in its links.
KINDS = {
    "a-beats-b": RIGHT_AND_WRONG,
    "new-place": NEW_PLACE,
    "wrong-region": WRONG_REGION,
    "mechanism": DECIDED,
    "beam-rescue": BEAM_RESCUE,
    "all-wrong": ALL_WRONG,
}
_OPPOSITES = {
    RIGHT_AND_WRONG: "B right, A wrong",
    NEW_PLACE: "A first visit missed",
    WRONG_REGION: "Right region, wrong category",
    DECIDED: "Right only without the mechanism",
    BEAM_RESCUE: "Right only without the beam search",
    ALL_WRONG: "All models right",
}
REGION_KM = 2.0
WITHOUT = "rank without"


@dataclass(frozen=True, repr=False)
class FoundCases:
    """The `cases` of a kind, with the `reverse_count` of the opposite kind and the `total` of test targets."""

    cases: pd.DataFrame
    """Rows of `target_facts`, with a column of ranks for each run id. Each user's clearest case comes first."""
    reverse_count: int
    reverse: str
    total: int

    @property
    def _counts(self) -> str:
        return f"{len(self.cases):,} of {self.total:,} test targets. Opposite ({self.reverse}): {self.reverse_count:,}."

    def __repr__(self) -> str:
        return f"{self._counts}\n{self.cases!r}"

    def _repr_html_(self) -> str:
        return text.html_table(self.cases.head(20), title=self._counts)


def find_cases(runs: Run | Sequence[Run], kind: str, k: int = 1, mechanism: str | None = None) -> FoundCases:
    """Search the test targets of some `runs` for cases of a `kind`. Run A is the first, and run B the second.

    A run is right if the ground truth is in its top `k`. A `mechanism`, by default the model's main one, decides a case
    if A is right with the mechanism, and wrong when the mechanism is bypassed.
    """
    runs = [runs] if isinstance(runs, Run) else runs
    kind = KINDS.get(kind, kind)
    check_k(k)
    if len({run.record.split for run in runs}) != 1 or (kind == RIGHT_AND_WRONG and len(runs) < 2):
        raise PoicoreError("Choose two runs on the same split.")
    facts = target_facts(runs[0].split)
    scored = scored_by_all(runs, len(facts))
    if not scored.any():
        raise PoicoreError("These runs were made on different test targets. Choose runs that share some.")
    ranks = np.stack([run.ranks() for run in runs])
    right = ranks <= k
    order = ranks[0]
    if kind == NEW_PLACE:
        is_first_visit = ~facts["revisit"].to_numpy()
        found, reverse = is_first_visit & right[0], is_first_visit & ~right[0]
    elif kind == WRONG_REGION:
        if not len(runs[0].dataset.categories):
            raise PoicoreError("This dataset has no categories. Choose another kind of case.")
        top = top1_predictions(runs[0])
        same = ((top["category"] == facts["category"]) & (facts["category"] != "")).to_numpy()
        km = top["km"].to_numpy()
        found, reverse = same & (km > REGION_KM), ~same & (km <= REGION_KM) & (ranks[0] > 1)
    elif kind == ALL_WRONG:
        found, reverse = ~right.any(axis=0), right.all(axis=0)
        order = -ranks.min(axis=0)
    else:
        other = _other_ranks(runs, kind, mechanism)
        found, reverse = right[0] & (other > k), ~right[0] & (other <= k)
        order = -other
        if kind == DECIDED:
            facts = facts.assign(**{WITHOUT: other})
            order = np.nan_to_num(ranks[0]) / other
    chosen = np.flatnonzero(found & scored)
    cases = facts.assign(**{run.id: own for run, own in zip(runs, ranks, strict=True)})
    cases = cases.take(chosen[np.argsort(order[chosen], kind="stable")])
    # Users alternate, or one very active user would fill the top of the list.
    cases = cases.take(np.argsort(cases.groupby("user").cumcount().to_numpy(), kind="stable"))
    return FoundCases(cases, int(reverse[scored].sum()), _OPPOSITES[kind], int(scored.sum()))


def _other_ranks(runs: Sequence[Run], kind: str, mechanism: str | None) -> np.ndarray:
    """Return the ranks with which run A's are compared."""
    if kind == RIGHT_AND_WRONG:
        return runs[1].ranks()
    if kind == DECIDED:
        return bypass.all_ranks_without(runs[0], mechanism or next(iter(bypass.mechanisms_of(runs[0])), ""))
    if kind != BEAM_RESCUE:
        raise PoicoreError(f"There is no kind of case called {kind!r}. Choose from: {', '.join(KINDS)}.")
    if runs[0].record.explanation != "beam":
        raise PoicoreError("Only a model with a beam search has such cases. Choose a run of HMT-GRN as A.")
    return runs[0].results("head rank")["head rank"].to_numpy()
