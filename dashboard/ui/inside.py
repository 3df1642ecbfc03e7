"""What the pages that look inside a model have in common."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

from poicore import Case, Run, text
from poicore.evaluation.narration import finding, visits_read
from poicore.figures.palette import Mark, marks_for
from poicore.workspace.run import explain_case
from ui import case_map, choosers, widgets
from ui.page import figures_row, md

_BYPASS = (
    " Each “without” bypasses that part and keeps the trained weights: if the rank holds, that part did not decide "
    "this case, however striking its picture."
)


@dataclass(frozen=True)
class Inside:
    run: Run
    case: Case
    found: Any
    """The explanation."""
    visits: pd.DataFrame
    mark: Mark

    @property
    def candidate_names(self) -> list[str]:
        names = self.run.dataset.places_by_id(self.found.candidates)["place"]
        ranks = [self.found.rank if poi == self.case.truth else n for n, poi in enumerate(self.found.candidates, 1)]
        return [
            text.starred(f"{rank}. {name}", poi == self.case.truth)
            for poi, rank, name in zip(self.found.candidates, ranks, names, strict=True)
        ]

    @property
    def visit_names(self) -> list[str]:
        return case_map.visit_tips(self.visits)

    def choose_candidate(self, label: str, **options: Any) -> int:
        """Its number among the explanation's candidates."""
        names = dict(zip(self.found.candidates.tolist(), self.candidate_names, strict=True))
        return list(names).index(
            widgets.one_of(st.selectbox, label, "candidate", names, format_func=names.get, **options)
        )

    def first_choice(self) -> case_map.Ranking:
        return case_map.Ranking("First choice", self.mark, [self.found.candidates[0]])


def look_inside(run: Run, case: Case, **scoring_settings: Any) -> Inside:
    """Explain a case, and say what the mechanism is worth for it."""
    with st.spinner("Running the model…"):
        found = explain_case(run, case, **scoring_settings)
    visits = visits_read(case, found)
    case_map.case_line(case)
    if found.rank is not None:
        figures_row(
            {"Rank of the truth": found.rank, **{f"Without {name}": rank for name, rank in found.ranks_without.items()}}
        )
    st.caption(md(finding(found, visits)) + (_BYPASS if found.ranks_without else ""))
    return Inside(run, case, found, visits, marks_for([run.model])[0])


def open_page(kind: str, model: str) -> Inside | None:
    run = choosers.choose_run(kind, model)
    return look_inside(run, choosers.choose_case(run)) if run else None
