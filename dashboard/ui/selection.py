"""The selection that all pages share: a dataset, runs, a case and a what-if edit."""

from typing import Any

from pydantic import NaiveDatetime

from ui.choice import Choice, Names

DATASET = Choice("dataset", str)
RUN = Choice("run", str, owner=DATASET)
BESIDE = Choice("beside", Names, (), DATASET)
# The runs on the pages under Inside, at most one for each kind of explanation.
INSIDE = Choice("inside", Names, (), RUN)
USER = Choice("user", str, owner=DATASET)
STEP = Choice("step", int, owner=USER)
# Whether the case is the visitor's instead of the user's, and the visitor's check-ins.
VISITING = Choice("visiting", bool, False, STEP)
VISITOR = Choice("visitor", Names, (), DATASET)
LEAVE_OUT = Choice("leave_out", tuple[int, ...], (), STEP)
ADD = Choice("add", Names, (), STEP)
TIME = Choice("time", NaiveDatetime, owner=STEP)
PRESENTING = Choice("presenting", bool, False)
HIDE_VISITED = Choice("hide_visited", bool, False)

# A change to any of these is a step in the browser's history, and Back restores only these.
SELECTION = (DATASET, RUN, BESIDE, INSIDE, USER, STEP, VISITING, VISITOR, LEAVE_OUT, ADD, TIME, PRESENTING)
WHAT_IF = (LEAVE_OUT, ADD, TIME)
NO_WHAT_IF: dict[str, Any] = {choice.key: choice.default for choice in WHAT_IF}
# Stands for the models that were loaded without a dataset. No dataset's name has a slash.
MODELS_ALONE = "/"
