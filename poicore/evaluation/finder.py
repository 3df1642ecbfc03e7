"""Searching the test targets for cases of a kind, and counting the reverse, so that typicality can be reported."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import text
from poicore.errors import PoicoreError
from poicore.evaluation.slices import first_guesses, target_facts
from poicore.explain import bypass
from poicore.metrics import TOP_KEPT
from poicore.runs.inference import check_k
from poicore.runs.run import Run, scored_by_all

RIGHT_AND_WRONG = "A right, B wrong"
NEW_PLACE = "A new place found"
WRONG_REGION = "Right category, wrong region"
BEAM_RESCUE = "The beam rescues the POI head"
DECIDED = "A mechanism decides"
ALL_WRONG = "All models wrong"
# Each kind's name in Python, and on the page.
KINDS = {
    "a-beats-b": RIGHT_AND_WRONG,
    "new-place": NEW_PLACE,
    "wrong-region": WRONG_REGION,
    "mechanism": DECIDED,
    "beam-rescue": BEAM_RESCUE,
    "all-wrong": ALL_WRONG,
}
REGION_KM = 2.0
WITHOUT = "rank without"
# How many hits to try for a case to open on, and then how many more.
_TRIED = (48, 300)
# As a multiple of the truth's rank.
_FAR_WORSE = 4


@dataclass(frozen=True, repr=False)
class FoundCases:
    """The `cases` of a kind, with the `reverse_count` of the opposite kind and the `total` of test targets."""

    cases: pd.DataFrame
    """The targets' facts with a column of ranks for each run id. Each user's most telling case comes first."""
    reverse_count: int
    reverse: str
    total: int

    @property
    def _counts(self) -> str:
        return (
            f"{len(self.cases):,} of {self.total:,} test targets. The reverse ({self.reverse}): {self.reverse_count:,}."
        )

    def __repr__(self) -> str:
        return f"{self._counts}\n{self.cases!r}"

    def _repr_html_(self) -> str:
        return text.html_table(self.cases.head(20), title=self._counts)


def find_cases(runs: Run | Sequence[Run], kind: str, k: int = 1, mechanism: str | None = None) -> FoundCases:
    """Search the test targets of some `runs` for cases of a `kind`. Run A is the first, and run B the second.

    Right means that the truth is in the top `k`. A `mechanism`, by default the model's chief one, decides a case if A
    is right with it, and wrong with it bypassed.
    """
    runs, kind = [runs] if isinstance(runs, Run) else runs, KINDS.get(kind, kind)
    check_k(k)
    if len({run.record.split for run in runs}) != 1 or (kind == RIGHT_AND_WRONG and len(runs) < 2):
        raise PoicoreError("Choose two runs on the same split.")
    facts, ranks = target_facts(runs[0].split), np.stack([run.ranks() for run in runs])
    right, order = ranks <= k, ranks[0]
    if kind == RIGHT_AND_WRONG:
        found, reverse, meaning = right[0] & ~right[1], right[1] & ~right[0], "B right, A wrong"
        order = -ranks[1]
    elif kind == NEW_PLACE:
        new = ~facts["revisit"].to_numpy()
        found, reverse, meaning = new & right[0], new & ~right[0], "A new place missed"
    elif kind == WRONG_REGION:
        if not len(runs[0].dataset.categories):
            raise PoicoreError("This dataset has no categories. Choose another kind of case.")
        guess = first_guesses(runs[0])
        same = ((guess["category"] == facts["category"]) & (facts["category"] != "")).to_numpy()
        km, meaning = guess["km"].to_numpy(), "Right region, wrong category"
        found, reverse = same & (km > REGION_KM), ~same & (km <= REGION_KM) & (ranks[0] > 1)
    elif kind == DECIDED:
        without = bypass.all_ranks_without(runs[0], mechanism or next(iter(bypass.mechanisms_of(runs[0])), ""))
        found, reverse, meaning = right[0] & (without > k), ~right[0] & (without <= k), "It hurts"
        facts, order = facts.assign(**{WITHOUT: without}), np.nan_to_num(ranks[0]) / without
    elif kind == BEAM_RESCUE:
        if runs[0].record.explanation != "beam":
            raise PoicoreError("Only a model with a beam has such cases. Choose a run of HMT-GRN as A.")
        head = runs[0].results("head rank")["head rank"].to_numpy()
        found, reverse, meaning = right[0] & (head > k), ~right[0] & (head <= k), "The beam loses the head's hit"
        order = -head
    elif kind == ALL_WRONG:
        found, reverse, meaning, order = ~right.any(axis=0), right.all(axis=0), "All models right", -ranks.min(axis=0)
    else:
        raise PoicoreError(f"There is no kind of case called {kind!r}. Choose from: {', '.join(KINDS)}.")
    cases = facts.assign(**{run.id: own for run, own in zip(runs, ranks, strict=True)})
    scored = scored_by_all(runs, len(facts))
    if not scored.any():
        raise PoicoreError("These runs were made on different test targets. Choose runs that share some.")
    chosen = np.flatnonzero(found & scored)
    cases = cases.take(chosen[np.argsort(order[chosen], kind="stable")])
    # Users take turns, or one very active user would fill the top of the list.
    turn = cases.groupby("user").cumcount().to_numpy()
    return FoundCases(
        cases.take(np.argsort(turn, kind="stable")), int(reverse[scored].sum()), meaning, int(scored.sum())
    )


def good_first_case(run: Run) -> tuple[str, int]:
    """A user's last test target that shows well: a fair history, a real move, and a hit if there is one."""
    facts = target_facts(run.split).assign(rank=run.ranks())
    facts = facts[scored_by_all([run], len(facts))].drop_duplicates("user", keep="last")
    merit = (facts["rank"] <= 5) * 4 + facts["km"].between(0.5, 8) * 2 + facts["history"].between(30, 300)
    merit += np.isfinite(facts["rank"]) * 8
    best = facts.loc[(merit + (facts["hours"] < 24) * 0.5).idxmax()]
    return str(best["user"]), int(best["step"])


def decided_cases(run: Run, mechanism: str) -> list[tuple[str, int]]:
    """Some test targets that show well and rank far worse with a mechanism bypassed, the most telling first.

    It tries only enough hits to find a few, so that a page need not wait for the whole test part.
    """
    facts, ranks = target_facts(run.split), run.ranks()
    shows_well = (facts["km"].between(0.3, 10) & (facts["history"] >= 20) & (facts["hours"] < 48)).to_numpy()
    order = np.lexsort((np.random.default_rng(0).random(len(ranks)), ranks > 1, ~shows_well, ranks > 5))
    fall = np.zeros(len(ranks))
    for chosen in [order] if bypass.is_stored(run, mechanism) else np.split(order, np.cumsum(_TRIED))[:-1]:
        if len(chosen := np.sort(chosen[np.isfinite(ranks[chosen])])) and np.count_nonzero(fall >= _FAR_WORSE) < 3:
            fall[chosen] = bypass.ranks_without(run, mechanism, chosen) / ranks[chosen]
    best = np.lexsort((-fall, ranks > 1, ~shows_well, ranks > 5, fall < _FAR_WORSE))
    found = best[(fall[best] >= 2) & (ranks[best] <= TOP_KEPT)]
    return list(zip(facts["user"].take(found), facts["step"].take(found).tolist(), strict=True))
