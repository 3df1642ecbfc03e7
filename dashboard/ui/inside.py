"""What the pages that look inside a model have in common. Each leads with why it made this prediction."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

from poicore import Case, Run, text
from poicore.evaluation import findings
from poicore.evaluation.ablation import ablation_of
from poicore.figures.palette import Mark, marks_for
from poicore.figures.pins import Ranking
from poicore.workspace.answers import explain_case, predict_case
from ui import case_map, choosers, widgets, worth
from ui.page import beside, md

# The page for each kind of explanation.
PAGES = {"attention": "attention", "lags": "lags", "beam": "beam", "disentangled": "embeddings", "revisit": "repeats"}
_PICTURE_PERCENT = 69
_LARGE = "<style>.st-key-finding p {font-size: 1.17rem; line-height: 1.4}</style>"


@dataclass(frozen=True)
class Inside:
    run: Run
    case: Case
    found: Any
    """The explanation."""
    visits: pd.DataFrame
    mark: Mark
    picture: Any
    """The container for the one picture that shows the finding."""
    picture_share: float
    """Of the page's width."""

    @property
    def candidate_names(self) -> list[str]:
        names = map(self.case.labels(self.found.candidates).get, self.found.candidates)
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

    def first_choice(self) -> Ranking:
        return Ranking("First choice", self.mark, [self.found.candidates[0]])


def look_inside(run: Run, case: Case, **scoring_settings: Any) -> Inside:
    """Explain a case, say what was found, and leave room for the picture beside what each mechanism is worth."""
    with st.spinner("Running the model…"):
        found = explain_case(run, case, **scoring_settings)
    st.html(_LARGE)
    with st.container(gap="xsmall"):
        case_map.case_line(case)
        said = md(f"{findings.finding(found, case)} {findings.verdict(found, case)}")
        st.container(key="finding").markdown(said)
        if (case.visitor or run.record.trained_on) and (notes := predict_case(run, case, 1).notes):
            st.caption(md(" ".join(notes)))
    ablation = ablation_of(run)
    if ablation.rows or ablation.missing or found.ranks_without:
        share = _PICTURE_PERCENT / 100
        picture, side = beside(_PICTURE_PERCENT, 100 - _PICTURE_PERCENT)
        with side:
            worth.show_worth(ablation, case, found)
            for note in run.record.variant_note:
                st.caption(md(note))
    else:
        picture, share = st.container(), 1.0
    return Inside(run, case, found, findings.visits_read(case, found), marks_for([run.model])[0], picture, share)


def open_page(kind: str, model: str) -> Inside | None:
    run = choosers.choose_run(kind, model, with_models=True)
    case = run and choosers.choose_case(run, kind)
    return look_inside(run, case) if run and case else None
