"""What the pages under Inside share. Each starts with a sentence on why the model made its prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

import pandas as pd
import streamlit as st

from poicore import Case, Explanation, PoicoreError, Run, text
from poicore.evaluation.ablation import ablation_of
from poicore.explain import findings, views
from poicore.explain.sentences import describe_ground_truth
from poicore.explain.views import E
from poicore.figures.palette import Mark, marks_for
from ui.choice import Choice
from ui.controls import case_selector, run_selector
from ui.inside import ablation_table
from ui.maps import case_map
from ui.page import beside, md

# AutoMTN's channel, or an attention head.
CHANNEL = Choice("channel", str)
_PICTURE_PERCENT = 69
_LARGE = "<style>.st-key-finding p {font-size: 1.17rem; line-height: 1.4}</style>"


@dataclass(frozen=True)
class Inside(Generic[E]):
    """A case with its explanation, and the room that the page has for the main picture."""

    run: Run
    case: Case
    found: E
    """The explanation."""
    visits: pd.DataFrame
    mark: Mark
    picture: Any
    """The container for the one picture that shows the finding."""
    picture_share: float
    """The picture's share of the page's width."""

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


@dataclass(frozen=True)
class PageBody(Generic[E]):
    """A registered page that draws its own layout with the dashboard's modules."""

    draw: Callable[[Inside[E]], None]


def explained(run: Run, case: Case, kind: type[E], **scoring_settings: object) -> E:
    found = run.explain_case(case, 10, **scoring_settings)
    if not isinstance(found, kind):
        raise PoicoreError(f"{run.record.title} now gives another kind of explanation than it did. Train it again.")
    return found


def look_inside(run: Run, case: Case, kind: type[E], **scoring_settings: object) -> Inside[E]:
    """Explain a case, state the finding, and leave room for the picture beside the ablation table."""
    with st.spinner("Running the model…"):
        found = explained(run, case, kind, **scoring_settings)
    st.html(_LARGE)
    with st.container(gap="xsmall"):
        case_map.case_line(case)
        said = md(f"{views.finding(found, case)} {describe_ground_truth(found, case)}")
        st.container(key="finding").markdown(said)
        if (case.visitor or run.record.applied) and (notes := run.predict_case(case, 1).notes):
            st.caption(md(" ".join(notes)))
    ablation = ablation_of(run)
    if ablation.rows or ablation.missing or found.ranks_without:
        share = _PICTURE_PERCENT / 100
        picture, side = beside(_PICTURE_PERCENT, 100 - _PICTURE_PERCENT)
        with side:
            ablation_table.show(ablation, case, found)
            for note in run.record.variant_note:
                st.caption(md(note))
    else:
        picture = st.container()
        share = 1.0
    return Inside(run, case, found, findings.visits_read(case, found), marks_for([run.model])[0], picture, share)


def choose_run_and_case(kind: type[Explanation]) -> tuple[Run, Case] | None:
    run = run_selector.choose_run([kind.kind], views.all_views()[kind.kind].model, with_models=True)
    case = run and case_selector.choose_case(run, kind.kind)
    return (run, case) if run and case else None


def open_page(kind: type[E]) -> Inside[E] | None:
    chosen = choose_run_and_case(kind)
    return look_inside(*chosen, kind) if chosen else None
