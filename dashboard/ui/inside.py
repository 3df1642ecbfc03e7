"""What the pages that look inside a model have in common. Each leads with why it made this prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from poicore import Case, Explanation, PoicoreError, Run, text
from poicore.evaluation.ablation import ablation_of
from poicore.explain import findings, views
from poicore.explain.views import E
from poicore.figures.palette import Mark, marks_for
from poicore.figures.pins import Ranking
from ui import case_map, choosers, widgets, worth
from ui.page import beside, md

_PICTURE_PERCENT = 69
_LARGE = "<style>.st-key-finding p {font-size: 1.17rem; line-height: 1.4}</style>"


@dataclass(frozen=True)
class Inside(Generic[E]):
    run: Run
    case: Case
    found: E
    """The explanation."""
    visits: pd.DataFrame
    mark: Mark
    picture: DeltaGenerator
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


@dataclass(frozen=True)
class PageBody(Generic[E]):
    """A registered page that lays itself out with the dashboard's own parts."""

    draw: Callable[[Inside[E]], None]


def explained(run: Run, case: Case, kind: type[E], **scoring_settings: object) -> E:
    found = run.explain_case(case, 10, **scoring_settings)
    if not isinstance(found, kind):
        raise PoicoreError(f"{run.record.title} now gives another kind of explanation than it did. Train it again.")
    return found


def look_inside(run: Run, case: Case, kind: type[E], **scoring_settings: object) -> Inside[E]:
    """Explain a case, say what was found, and leave room for the picture beside what each mechanism is worth."""
    with st.spinner("Running the model…"):
        found = explained(run, case, kind, **scoring_settings)
    st.html(_LARGE)
    with st.container(gap="xsmall"):
        case_map.case_line(case)
        said = md(f"{views.finding(found, case)} {findings.verdict(found, case)}")
        st.container(key="finding").markdown(said)
        if (case.visitor or run.record.applied) and (notes := run.predict_case(case, 1).notes):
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


def choose_run_and_case(kind: type[Explanation]) -> tuple[Run, Case] | None:
    run = choosers.choose_run([kind.kind], views.all_views()[kind.kind].model, with_models=True)
    case = run and choosers.choose_case(run, kind.kind)
    return (run, case) if run and case else None


def open_page(kind: type[E]) -> Inside[E] | None:
    chosen = choose_run_and_case(kind)
    return look_inside(*chosen, kind) if chosen else None
