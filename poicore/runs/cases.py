"""The case that some runs are asked about: a user of their split, or a visitor."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

import pandas as pd

from poicore.data.case import Case, Edit, find_case
from poicore.data.protocols import Protocol
from poicore.data.reading.sources import Source
from poicore.data.split import Split
from poicore.data.visitor import KnownPois, visitor_case
from poicore.errors import PoicoreError, Remedy
from poicore.models.vocabulary import Vocabulary

if TYPE_CHECKING:
    from poicore.runs.run import Run


@lru_cache(maxsize=8)
def widened(split: Split, vocabulary: Vocabulary) -> Split:
    return split.widened(vocabulary.pois)


def case_split(*runs: Run) -> Split:
    """The runs' split, with every POI that any of them ranks. For one run, POIs are numbered as in its results.

    Only an applied run in format 2 ranks other POIs than its split's.
    """
    split = runs[0].split
    for run in runs:
        split = widened(split, run.fitted.vocabulary) if run.record.holds_source_model else split
    return split


def known_pois_of(runs: Sequence[Run]) -> KnownPois:
    """The POIs that these runs know, from which a visitor can choose."""
    with_model = [run for run in runs if not run.record.imported] or runs
    vocabularies, record = [run.fitted.vocabulary for run in with_model], runs[0].record
    pois = pd.concat([each.pois for each in vocabularies]).drop_duplicates("poi").reset_index(drop=True)
    simulated = any(each.simulated for each in vocabularies)
    return KnownPois(record.dataset, record.dataset_id, pois, simulated, Protocol(**record.protocol))


def case_of(
    runs: Sequence[Run],
    user: str | None,
    step: int | None = None,
    time: str | datetime | None = None,
    edit: Edit | None = None,
    history: Source | None = None,
    same_user: bool | None = None,
) -> Case:
    """A user of the runs' split or, with a `history`, a visitor."""
    if history is not None:
        return visitor_case(known_pois_of(runs), history, user, step, time, edit, same_user)
    if len({run.record.split for run in runs}) > 1:
        raise PoicoreError("These runs are on different splits, so they share no case. Choose runs on one split.")
    if user is None and not runs[0].record.model_only:
        ways = (Remedy("option", "user"), " or, for anyone's check-ins, ", Remedy("option", "history"))
        raise PoicoreError("Say whose next check-in to predict: ", *ways, ".")
    return find_case(case_split(*runs), str(user), step, time, edit)
