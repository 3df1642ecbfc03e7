"""What the pages under Inside share. Each starts with a sentence on why the model made its prediction."""

from collections.abc import Callable, Sequence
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
from ui.controls import case_selector, run_selector, widgets
from ui.inside import ablation_table
from ui.maps import case_map
from ui.page import control_row, md, section
from ui.selection import HIDE_VISITED, PRESENTING

# AutoMTN's channel, or an attention head.
CHANNEL = Choice("channel", str)
_TAB = Choice("tab", str)
_LARGE = "<style>.st-key-finding p {font-size: 1.1rem; line-height: 1.35}</style>"


@dataclass(frozen=True)
class Inside(Generic[E]):
    """A case with its explanation."""

    run: Run
    case: Case
    found: E
    """The explanation."""
    visits: pd.DataFrame
    mark: Mark

    @property
    def candidate_names(self) -> list[str]:
        names = self.case.labels(self.found.candidates)
        ranks = findings.candidate_ranks(self.found, self.case)
        return [text.starred(f"{rank}. {names[poi]}", poi == self.case.truth) for poi, rank in ranks.items()]

    @property
    def visit_names(self) -> list[str]:
        return case_map.visit_tips(self.visits)


@dataclass(frozen=True)
class PageBody(Generic[E]):
    """A registered page that draws its own layout with the dashboard's modules."""

    draw: Callable[[Inside[E]], None]


@dataclass(frozen=True)
class Tab(Generic[E]):
    """A further view of an explanation. A link that names no tab opens the first one whose `choices` it sets."""

    title: str
    draw: Callable[[Inside[E]], None]
    choices: Sequence[Choice] = ()


def explained(run: Run, case: Case, kind: type[E], **scoring_settings: Any) -> E:
    found = run.explain_case(case, 10, HIDE_VISITED.value and run.can_explain_hiding(), **scoring_settings)
    if not isinstance(found, kind):
        raise PoicoreError(f"{run.record.title} now gives another kind of explanation than it did. Train it again.")
    return found


def _qualifiers(run: Run, case: Case, found: Explanation) -> str:
    """What a screenshot must say about the run."""
    record = run.record
    notes = [*record.variant_note, *text.that_hold({"It is given the next check-in's time.": record.uses_target_time})]
    if HIDE_VISITED.value and not found.hides_visited:
        notes.append("Predict hides visited POIs, but this model's explanation is of its ranking of all POIs.")
    if case.visitor or record.applied:
        notes += run.predict_case(case, 1).notes
    title = record.marked(record.full_title).removesuffix(" †")
    return md(" ".join(notes if record.variant_of and title == record.title else [f"{title}.", *notes]))


def look_inside(run: Run, case: Case, kind: type[E], **scoring_settings: Any) -> Inside[E]:
    """Explain a case, and state the finding."""
    with st.spinner("Running the model…"):
        found = explained(run, case, kind, **scoring_settings)
    st.html(_LARGE)
    with st.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            with st.container(width="content", gap="xsmall"):
                case_map.case_line(case)
            st.caption(_qualifiers(run, case, found))
        said = md(f"{views.finding(found, case)} {describe_ground_truth(found, case)}")
        st.container(key="finding").markdown(said)
    return Inside(run, case, found, findings.visits_read(case, found), marks_for([run.model])[0])


def show_tabs(inside: Inside[E], *tabs: Tab[E]) -> None:
    """Offer the ablation and some further views, and draw the chosen one."""
    ablation = ablation_of(inside.run)
    if ablation.rows or ablation.missing or inside.found.ranks_without:
        tabs = (Tab("Ablation", lambda _: ablation_table.show(ablation, inside.case, inside.found)), *tabs)
    if not tabs:
        return
    by_title = {tab.title: tab for tab in tabs}
    linked = next((tab.title for tab in tabs if any(each.value != each.default for each in tab.choices)), None)
    with control_row("tabs"):
        title = widgets.segments("View", _TAB, list(by_title), linked)
    if title == linked:
        # Otherwise, clearing the choice would close its tab.
        _TAB.settle(title)
    if PRESENTING.value:
        section(title)
    by_title[title].draw(inside)


def choose_run_and_case(kind: type[Explanation]) -> tuple[Run, Case] | None:
    run = run_selector.choose_run([kind.kind], views.all_views()[kind.kind].model, with_models=True)
    case = run and case_selector.choose_case(run, kind.kind)
    return (run, case) if run and case else None


def open_page(kind: type[E]) -> Inside[E] | None:
    chosen = choose_run_and_case(kind)
    return look_inside(*chosen, kind) if chosen else None
