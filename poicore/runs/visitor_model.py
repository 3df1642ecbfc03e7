"""A run's model with rows for a visitor, and for the POIs that only they know."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.case import Case
from poicore.data.dataset import NO_PART, TRAIN, extra_columns
from poicore.errors import PoicoreError
from poicore.models.catalogue import UNKNOWN
from poicore.models.vocabulary import Vocabulary
from poicore.store.fitted_model import FittedModel

if TYPE_CHECKING:
    from poicore.models.contract import Model
    from poicore.runs.run import Run


@dataclass(frozen=True)
class _Key:
    """The cache key of a visitor's model. A page makes its case again at each click, so the case cannot be one."""

    fitted: FittedModel
    kind: type[Model]
    known_as: int
    facts: tuple[Any, ...]
    run: Run = field(compare=False)
    case: Case = field(compare=False)


def _vocabulary(run: Run, fitted: FittedModel, case: Case, pois: np.ndarray) -> Vocabulary:
    """The visitor as user 0, then the model's own users, and the case's POIs. `pois` gives their rows."""
    known, has_same_pois = fitted.vocabulary, np.array_equal(pois, np.arange(len(fitted.vocabulary.pois)))
    users = pd.concat([pd.DataFrame({"user": [case.user], "visits": 0}), known.users], ignore_index=True)
    popularity, visits = np.append(known.pois["visits"], 0)[pois], known.visits
    if visits is None and not (has_same_pois or run.record.model_only or run.record.holds_source_model):
        visits = Vocabulary.of(run.split).visits
    if visits is not None:
        numbers = np.full(len(known.pois) + 1, UNKNOWN)
        numbers[pois] = np.arange(len(pois))
        visits = visits.assign(user=visits["user"] + 1, poi=numbers[visits["poi"]]).query("poi >= 0")
    elif fitted.is_restricted or not has_same_pois:
        # Graphs need check-ins, and the visitor's earlier ones are all that there is.
        part = np.where(np.arange(len(case.dataset)) < case.step, TRAIN, NO_PART)
        everywhere = replace(case.split.assignment, part=part, candidate=np.ones(len(pois), bool))
        own = Vocabulary.of(replace(case.split, assignment=everywhere))
        popularity, visits = popularity + own.pois["visits"].to_numpy(), own.visits
    extra = known.pois[extra_columns(known.pois)].reindex(pois, fill_value="").reset_index(drop=True)
    return replace(known, users=users, pois=case.dataset.pois.join(extra).assign(visits=popularity), visits=visits)


@lru_cache(maxsize=8)
def _built(key: _Key) -> Model:
    from poicore.models.layout import layout_of
    from poicore.training.portable import require_known_users
    from poicore.training.ranking import make_ready
    from poicore.training.visitor_fit import fit_visitor

    source, record, case = key.fitted.portable, key.fitted.record, key.case
    users = np.array([key.known_as, *range(len(source.vocabulary.users))])
    pois = source.matching_pois(case.dataset.pois)
    require_known_users(key.kind, users)
    vocabulary = _vocabulary(key.run, key.fitted, case, pois)
    moved = source.transferred(key.kind, key.kind.configure(record.settings), vocabulary, users, pois, record.seed)
    model, layout = moved.model, layout_of(moved.model)
    tables = layout.tables
    if odd := layout.per_user.intersection(moved.remade):
        raise PoicoreError(
            f"{record.title} cannot predict for a visitor: {min(odd)} grows with the number of users, but has no "
            "row for each. Import the check-ins, and apply it to them."
        )
    if moved.remade and record.code:
        warnings.warn(
            f"The rows of {text.listed(moved.remade)} cannot be matched, so they are untrained.", stacklevel=2
        )
    if key.known_as == UNKNOWN and model.new_user_policy == "fit":
        deviations = {
            name: moments[1].unsqueeze(tables[name].axis) * moved.new_rows[name]
            for name, _ in model.named_parameters()
            if name in tables and tables[name].kind == "user" and (moments := source.moments(name)) is not None
        }
        fit_visitor(model, deviations, case.split, case.unedited_rows)
    return make_ready(model)


def visitor_model(run: Run, case: Case) -> Model:
    assert case.visitor
    fitted = run.fitted.source
    known_as = UNKNOWN
    if case.visitor.same_user and (known_as := int(fitted.portable.matching_users(case.dataset.users)[0])) == UNKNOWN:
        why = "was shared without its users" if fitted.is_restricted else f"was not trained on a user {case.user!r}"
        raise PoicoreError(f"The model {why}. Predict for them as a new user.")
    past = case.dataset.checkins.take(case.unedited_rows)[["poi", "time", "local_time"]]
    facts = (*past.itertuples(index=False), pd.util.hash_pandas_object(case.dataset.pois).to_numpy().tobytes())
    return _built(_Key(fitted, type(fitted.model), known_as, facts, run, case))
