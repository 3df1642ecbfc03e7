"""Play and Pause, which step through a user's journey."""

import itertools

import streamlit as st

from poicore.evaluation.journey import Journey
from ui import state
from ui.choice import Choice
from ui.selection import STEP

# Choosing another step by hand pauses.
_PLAYING = Choice("playing", bool, False, STEP, in_links=False)
_BUTTON = "play"
_SECONDS_A_STEP = 2


def _play(journey: Journey, step: int) -> None:
    state.choose(step=step, playing=journey.step_after(step) is not None)


def offer(journey: Journey, step: int) -> None:
    """Show Play or Pause. Play starts at this step, or at the first if this one is the last or not in the journey."""
    # Streamlit forgets a widget that was not drawn, so a missing button means that the page was left.
    if _BUTTON not in st.session_state:
        _PLAYING.settle(False)
    if _PLAYING.value:
        st.button("Pause", _BUTTON, on_click=_PLAYING.set, args=(False,), icon=":material/pause:", width="stretch")
    else:
        start = step if step in journey.steps[:-1] else journey.steps[0]
        icon, is_single = ":material/play_arrow:", len(journey.steps) == 1
        st.button(
            "Play", _BUTTON, on_click=_play, args=(journey, start), icon=icon, disabled=is_single, width="stretch"
        )


def advance_later(journey: Journey, step: int) -> None:
    """While playing, go to the next step after a pause. Call this last, so that the pause starts with a whole page."""
    calls = itertools.count()

    @st.fragment(run_every=_SECONDS_A_STEP)
    def advance() -> None:
        # The first call is the page's own, and later ones are the timer's.
        if next(calls) and _PLAYING.value:
            _play(journey, journey.step_after(step) or step)
            st.rerun()

    if _PLAYING.value:
        advance()
